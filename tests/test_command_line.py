import contextlib
import signal
import socket
import subprocess
import sys
import threading

import httpx
import pytest

from modules import __version__
from modules.cli.flags import read_settings
from modules.types import LoadOptions

from .support.scripted import eventually, model_folder
from .support.servers import SERVER, WITHOUT_GRADIO, Command


def run(*flags):
    return subprocess.run([*SERVER, *map(str, flags)], capture_output=True, text=True, timeout=120)


def test_the_defaults_are_private():
    settings = read_settings([])
    assert (settings.host, settings.page_port, settings.api_port) == ("127.0.0.1", 7860, None)
    assert settings.load == LoadOptions()


def test_flags_become_settings():
    flags = "--cpu --dtype bf16 --ctx-size 512 --threads 3 --trust-remote-code --listen --nowebui"
    settings = read_settings([*flags.split(), "--no-stream"])
    assert settings.load == LoadOptions("cpu", "bfloat16", 512, 3, True)
    assert (settings.host, settings.page_port, settings.api_port) == ("0.0.0.0", None, 5000)
    assert not settings.stream
    flags = "--parallel 2 --load-in-8bit --no-cpu-kernels --no-drafts"
    expected = LoadOptions(
        parallel=2, load_in_8bit=True, cpu_kernels=False, speculative_decoding=False
    )
    assert read_settings(flags.split()).load == expected


def test_version():
    assert run("--version").stdout == f"Inglenook {__version__}\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--modle x", "--modle is not a flag. Did you mean --model?"),
        ("--listen-port 70000", "'70000' is not a whole number from 0 to 65535"),
        ("--top-p 7", "--top-p must be a number from 0 to 1"),
        ("--multi-user", "visitors would see each other's"),
        ("--device tpu", "invalid choice: 'tpu'"),
        ("--cpu --device mps", "--cpu contradicts --device mps"),
        ("--cpu --device=cuda", "--cpu contradicts --device cuda"),
        ("--cpu --model cuda", "There is no model named 'cuda'"),
        ("--model-dir no-such-folder", "'no-such-folder' is not a folder"),
        ("--model no-such-model", "There is no model named 'no-such-model'"),
    ],
)
def test_a_bad_flag_gets_one_line(tmp_path, flags, message):
    result = run("--listen-port", 0, "--user-data-dir", tmp_path, *flags.split())
    assert result.returncode != 0
    [line] = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("flag", ["--listen-port", "--api-port"])
def test_a_port_in_use_gets_one_line_and_touches_no_data(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        free = ["--listen-port", 0, "--api-port", 0]
        result = run("--api", *free, flag, port, "--user-data-dir", tmp_path)
    assert result.stderr == f"inglenook: port {port} is in use. Choose another with {flag}.\n"
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])


def test_without_a_page_a_broken_model_ends_the_server(tmp_path):
    folder = model_folder(tmp_path / "broken")
    (folder / "model.safetensors").write_bytes(b"cut")
    result = run("--nowebui", "--api-port", 0, "--model", folder, "--user-data-dir", tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "model.safetensors is cut short" in line) == (1, True)


def test_a_second_server_on_one_data_folder_is_refused(tmp_path):
    with Command("--nowebui", "--user-data-dir", tmp_path) as first:
        assert first.api_url
        [line] = run("--listen-port", 0, "--user-data-dir", tmp_path).stderr.splitlines()
    assert "another Inglenook is using" in line


@pytest.mark.long
def test_auto_launch_opens_the_page(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser.py"
    browser.write_text(f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])", "utf-8")
    env = {"BROWSER": f"{SERVER[0]} {browser} %s"}
    with Command("--auto-launch", "--user-data-dir", tmp_path, env=env) as server:
        url = server.page_url
        assert eventually(lambda: opened.exists() and opened.read_text("utf-8")) == url


def test_a_command_line_for_textgen_works_and_says_what_has_no_effect(caplog):
    flags = (
        "--chat --loader llama.cpp --n_ctx 4096 --n-gpu-layers 20 --bf16 --gpu-memory 10 3500MiB "
        "--api --api-blocking-port 5050 --min-p 0.1 --no-do-sample --tensor_split 60,40 --share"
    )
    settings = read_settings(flags.split())
    assert settings.load == LoadOptions(
        dtype="bfloat16",
        context_length=4096,
        gpu_layers=20,
        gpu_memory=(10 * 2**30, 3500 * 2**20),
        tensor_split=(60, 40),
        loader="llama.cpp",
    )
    assert (settings.api_port, settings.streaming_port) == (5050, 5005)
    assert settings.api_sampling == {"min_p": 0.1, "do_sample": False}
    assert [line.split()[0] for line in caplog.messages] == ["--chat", "--share"]


@pytest.mark.parametrize(
    ("words", "loader", "warnings"),
    [
        ("inglenook", "inglenook", 0),
        ("llamacpp_HF", "llama.cpp", 0),
        ("llama cpp", "llama.cpp", 0),
        ("auto", None, 0),
        ("ExLlamav3_HF", None, 1),
        ("", None, 1),
    ],
)
def test_every_name_of_a_loader_is_accepted(caplog, words, loader, warnings):
    assert read_settings(["--loader", *words.split()]).load.loader == loader
    assert len(caplog.messages) == warnings


def test_a_draft_model_is_for_the_model_of_the_command_line(caplog):
    assert read_settings(["--model", "big", "--model-draft", "small"]).load.draft_model == "small"
    assert caplog.messages == []
    read_settings(["--model-draft", "small"])
    assert "no effect without --model" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_line_wins_over_cmd_flags(tmp_path, encoding):
    text = "# --listen\r\n--api-key a#b --cpu --threads 2 \\\r\n--model 'C:\\my é' # it's mine\r\n"
    (tmp_path / "CMD_FLAGS.txt").write_bytes(text.encode(encoding))
    settings = read_settings(
        ["--user-data-dir", str(tmp_path), "--threads", "3", "--device", "mps"]
    )
    assert settings.load.device == "mps"
    assert (settings.host, settings.api_key) == ("127.0.0.1", "a#b")
    assert (settings.model, settings.load.threads) == ("C:\\my é", 3)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_does_not_wait_for_a_route_that_hangs(tmp_path):
    def ask():
        with contextlib.suppress(httpx.TransportError):
            address = {"url": f"127.0.0.1:{silent.getsockname()[1]}"}
            httpx.post(f"{server.page_url}/page/remotes", json=address, timeout=60)

    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Command("--user-data-dir", tmp_path, program=WITHOUT_GRADIO) as server,
    ):
        threading.Thread(target=ask).start()
        with silent.accept()[0]:
            server.process.send_signal(signal.SIGINT)
            assert (server.process.wait(10), "Traceback" in server.output) == (0, False)


REPORTS_COLLECTOR = """
import gc, signal
from modules.cli import main
signal.signal(signal.SIGUSR1, lambda *_: print("Collecting:", gc.isenabled(), flush=True))
main()
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGUSR1")
def test_garbage_is_collected_again_once_the_server_has_started(tmp_path):
    program = [sys.executable, "-c", REPORTS_COLLECTOR]
    with Command("--nowebui", "--user-data-dir", tmp_path, program=program) as server:
        url = server._address("The API")
        httpx.get(f"{url}/models").raise_for_status()
        server.process.send_signal(signal.SIGUSR1)
        eventually(lambda: "Collecting:" in server.output)
        assert "Collecting: True" in server.output
