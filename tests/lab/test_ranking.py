import os
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from modules.chat.compare.text_metrics import difference, repetition, word_count
from modules.errors import (
    AlreadyExists,
    BadInput,
    BrokenModel,
    Busy,
    Cancelled,
    Forbidden,
    GenerationFailed,
    NotFound,
    StaleSave,
)
from modules.generation.models.settings import ModelSettings
from modules.lab.ranking.fingerprints import fingerprint
from modules.lab.ranking.prompt_sets import STARTER, STARTER_ID, format_prompts, parse_prompts
from modules.lab.ranking.records import Contestant, Pick, PromptSet
from modules.lab.ranking.service import COMPARE, EVERYWHERE
from modules.lab.ranking.standings import rank
from modules.owners import User
from modules.params import Sampling
from modules.ui.server import build_routes

from ..support.chatting import ME
from ..support.ranking import reply_with_temperature, run, save_set, start
from ..support.scripted import PAUSE, eventually
from ..support.training import save_adapter

THREE = ("Precise", "Balanced", "Creative")


@pytest.fixture
def set_id(app, launcher, monkeypatch):
    reply_with_temperature(monkeypatch, launcher)
    return save_set(app)


def ranking(app, source=EVERYWHERE, open_set=""):
    return app.ranking.ranking(ME, source, app.user_library(ME).presets, open_set)


def prefer_cooler(app, set_id, most=99):
    """Picks the reply with the lower temperature, and returns the pairs that were offered."""
    offered = []
    while len(offered) < most:
        pair = app.ranking.next_pair(ME, set_id)
        if pair is None:
            break
        left, right = pair.sides
        assert app.ranking.pick(ME, pair.id, (0,) if left.text < right.text else (1,))
        offered.append(pair)
    return offered


def presets_of(pair):
    return tuple(reply.contestant.preset for reply in pair.sides)


def test_while_a_pair_is_on_show_the_ranking_moves_only_at_every_fifth_pick(app, set_id):
    run(app, set_id, THREE)
    counts = []
    for _ in range(6):
        prefer_cooler(app, set_id, most=1)
        shown = ranking(app, open_set=set_id)
        counts.append((shown.pick_count, shown.waiting_count))
    assert counts == [(0, 1), (0, 2), (0, 3), (0, 4), (5, 0), (5, 1)]
    assert ranking(app).pick_count == 6


def test_a_run_is_every_preset_prompt_and_seed_in_batches(app, launcher, set_id):
    launcher.script = [PAUSE]
    job = start(app, set_id)
    eventually(lambda: len(launcher.requests) >= 4)
    assert app.models.status().replies == 4
    launcher.resume.set()
    job.future.result(30)
    asked = {
        ("".join(map(chr, task.prompt)), task.sampling.temperature, task.sampling.seed)
        for task in launcher.requests
    }
    assert asked == {
        (f"[user]{prompt}\n[assistant] ", temperature, seed)
        for prompt in ("One?", "Two?")
        for temperature in (0.2, 1.1)
        for seed in (1, 2)
    }
    assert len(app.ranking.replies(ME, set_id)) == 8
    assert app.store.recent(ME, 9) == []


def test_a_stopped_run_can_be_picked_from_and_goes_on_after_a_restart(
    app, make_app, launcher, models_dir, set_id
):
    run(app, set_id, seeds=1)
    launcher.script = [PAUSE]
    job = start(app, set_id)
    eventually(lambda: len(launcher.requests) == 8)
    assert len(prefer_cooler(app, set_id)) == 2
    app.close()
    assert isinstance(job.error, Cancelled)

    launcher.resume.set()
    app = make_app(launcher, model_dirs=(models_dir,))
    assert run(app, set_id).error is None
    assert [task.sampling.seed for task in launcher.requests[8:]] == [2] * 4
    assert len(prefer_cooler(app, set_id)) == 2
    assert ranking(app).pick_count == 4


def test_models_take_turns_and_the_users_model_comes_back(app, launcher, set_id):
    launcher.script = [PAUSE]
    job = start(app, set_id, models=("beta",))
    eventually(lambda: app.model_sweep.displaced_model == "alpha")
    launcher.resume.set()
    job.future.result(30)
    eventually(lambda: app.models.status().ready and app.models.status().name == "alpha")
    assert app.model_sweep.displaced_model is None

    run(app, set_id, ("Precise", "Model default"), ("beta", "alpha"))
    replies = app.ranking.replies(ME, set_id)
    assert Counter(reply.contestant.model for reply in replies) == {"alpha": 8, "beta": 8}
    assert len(launcher.requests) == 8 + 12


def test_a_model_that_does_not_load_spoils_only_its_own_replies(app, launcher, set_id):
    launcher.load_errors["beta"] = BrokenModel("It is cut short.")
    job = run(app, set_id, models=("beta", "alpha"))
    assert "cut short" in str(job.error)
    assert [reply.contestant.model for reply in app.ranking.replies(ME, set_id)] == ["alpha"] * 8


def test_a_model_that_keeps_failing_is_given_up(app, launcher, set_id):
    launcher.script = [GenerationFailed("It broke.")]
    job = run(app, set_id, seeds=10)
    assert str(job.error).count("alpha: It broke.") == 1
    assert len(launcher.requests) < 8
    assert app.ranking.replies(ME, set_id) == []


def test_choosing_another_model_ends_the_run_and_credits_it_with_nothing(app, launcher, set_id):
    launcher.script = [PAUSE]
    job = start(app, set_id)
    eventually(lambda: len(launcher.requests) == 4)
    app.models.switch("beta")
    launcher.resume.set()
    assert job.wait(30)
    assert "Another model was chosen" in str(job.error)
    assert len(launcher.requests) == 4


def test_a_sampler_that_the_model_lacks_is_named(app, launcher, set_id):
    launcher.backends[-1].info = replace(launcher.info, unsupported_params=("min_p",))
    assert run(app, set_id).notes == ["alpha lacks these, so they have no effect: Min-p."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"presets": ("Precise",)}, "Choose two presets"),
        ({"models": ()}, "at least one model"),
        ({"presets": tuple("abcdefg"), "models": ("alpha", "beta")}, "14 contestants"),
        ({"seeds": 0}, "Seeds must"),
        ({"length": 0}, "Max tokens must"),
        ({"presets": ("Precise", "Copy")}, "Precise and Copy have the same values"),
        ({"presets": ("Precise", "Absent")}, "Absent"),
        ({"models": ("absent",)}, "absent"),
    ],
)
def test_a_run_that_cannot_work_is_refused(app, set_id, options, message):
    app.user_library(ME).presets.save("Copy", Sampling(temperature=0.2, top_p=0.9))
    with pytest.raises((BadInput, NotFound), match=message):
        start(app, set_id, **options)
    assert app.ranking.runs(ME) == {}


def test_a_locked_model_is_the_only_one_that_others_may_rank_on(app, set_id):
    app.model_service.lock(True)
    with pytest.raises(Forbidden):
        start(app, set_id, models=("alpha", "beta"), user=User(ME))
    assert run(app, set_id, user=User(ME)).error is None


def test_a_running_job_keeps_its_run_and_its_set(app, launcher, set_id):
    launcher.script = [PAUSE]
    start(app, set_id)
    with pytest.raises(Busy):
        start(app, set_id, THREE)
    with pytest.raises(Busy):
        app.ranking.delete_set(ME, set_id)
    assert app.ranking.runs(ME)[set_id].options.presets == ("Precise", "Creative")


@pytest.mark.long
def test_picks_go_round_the_contestants_and_prompts_and_find_the_order(app, set_id):
    run(app, set_id, THREE, seeds=6)
    offered = prefer_cooler(app, set_id)
    assert len({pair.id for pair in offered}) == len(offered) == 3 * 2 * 6
    assert {name for pair in offered[:2] for name in presets_of(pair)} == set(THREE)
    close = [pair for pair in offered if set(presets_of(pair)) == {"Precise", "Balanced"}]
    assert close[0].sides[0].task_key != close[1].sides[0].task_key
    assert len({presets_of(pair) for pair in offered}) == 6

    result = ranking(app)
    [group] = result.groups
    assert [(row.preset, row.won, row.lost) for row in group] == [
        ("Precise", 24, 0),
        ("Balanced", 12, 12),
        ("Creative", 0, 24),
    ]
    assert result.verdict == [
        "Precise is clearly ahead of all the others.",
        "Precise has won all of its 24 picks, so they set no upper limit on its score.",
    ]


def test_a_pick_counts_once_and_a_skip_not_at_all_and_both_can_be_undone(app, set_id):
    run(app, set_id)
    first = app.ranking.next_pair(ME, set_id)
    assert app.ranking.pick(ME, first.id, (0, 1))
    assert not app.ranking.pick(ME, first.id, (0,))
    assert not app.ranking.pick(ME, "nonsense", (0,))
    second = app.ranking.next_pair(ME, set_id, on_show=first.id)
    assert app.ranking.pick(ME, second.id, ())
    assert [(row.won, row.tied, row.lost) for row in ranking(app).groups[0]] == [(0, 1, 0)] * 2

    assert app.ranking.undo(ME, set_id) == second.id
    assert app.ranking.undo(ME, set_id) == first.id
    assert app.ranking.next_pair(ME, set_id, on_show=second.id) == second
    assert ranking(app).groups == []
    with pytest.raises(NotFound):
        app.ranking.undo(ME, set_id)


def test_equal_replies_are_no_pair_and_have_no_variety(app):
    set_id = save_set(app)
    run(app, set_id)
    assert app.ranking.next_pair(ME, set_id) is None
    assert [(row.variety, row.words) for row in ranking(app).unpicked] == [(0, 3)] * 2


def test_an_edited_preset_is_another_contestant_and_a_renamed_one_is_not(app, launcher, set_id):
    presets = app.user_library(ME).presets
    presets.save("Mine", Sampling(temperature=0.5))
    run(app, set_id, ("Mine", "Creative"), seeds=1)
    prefer_cooler(app, set_id)
    presets.rename("Mine", "Warm")
    run(app, set_id, ("Warm", "Creative"), seeds=1)
    assert len(launcher.requests) == 4
    assert [row.preset for row in ranking(app).groups[0]] == ["Warm", "Creative"]

    presets.rename("Warm", "Mine")
    presets.save("Mine", Sampling(temperature=1.5), replace=True)
    run(app, set_id, ("Mine", "Creative"), seeds=1)
    assert len(prefer_cooler(app, set_id)) == 2
    labels = [row.preset for row in ranking(app).groups[0]]
    assert labels == ["Mine with Temperature 0.5", "Creative", "Mine"]


def change_last_byte(path):
    path.write_bytes(path.read_bytes()[:-1] + b"!")


@pytest.mark.parametrize("replaced", ["model", "adapter"])
def test_replaced_files_are_loaded_and_make_another_contestant(
    app, launcher, models_dir, set_id, replaced
):
    files = {
        "model": models_dir / "alpha" / "model.safetensors",
        "adapter": save_adapter(app, "mine") / "adapter_model.safetensors",
    }
    app.planner.settings_store.save("alpha", ModelSettings(loras=("mine",)))
    app.models.switch("alpha").result()
    loads = len(launcher.backends)
    run(app, set_id, seeds=1)
    prefer_cooler(app, set_id)
    os.utime(files[replaced], (1, 1))
    run(app, set_id, seeds=1)
    assert len(launcher.requests) == 4

    change_last_byte(files[replaced])
    assert run(app, set_id, seeds=1).error is None
    assert len(launcher.requests) == 8
    assert len(launcher.backends) == loads + 1
    result = ranking(app)
    assert result.pick_count == 2
    assert len({row.name for row in [*result.groups[0], *result.unpicked]}) == 4

    run(app, set_id, seeds=2)
    assert len(launcher.backends) == loads + 1


def test_a_fingerprint_sees_deep_into_a_large_file_and_outlasts_a_copy(models_dir, tmp_path):
    weights = models_dir / "alpha" / "model.safetensors"
    weights.write_bytes(bytes(4_000_000))
    before = fingerprint([weights.parent])
    copy = shutil.copytree(weights.parent, tmp_path / "copy")
    for name in ("README.md", "LICENSE", "desktop.ini", "._model.safetensors", "other.gguf"):
        (copy / name).write_text("New words", encoding="utf-8")
    assert fingerprint([copy]) == before
    weights.write_bytes(bytes(3_000_000) + b"!" * 300_000 + bytes(700_000))
    assert fingerprint([weights.parent]) != before


def test_groups_that_never_met_are_not_ranked_against_each_other():
    a, b, c, d = (Contestant(model=name) for name in "abcd")
    picks = [Pick(contestants=(a, b), winners=(0,)), *[Pick(contestants=(c, d), winners=(1,))] * 9]
    result = rank(picks, [], {})
    assert [[row.name for row in group] for group in result.groups] == [["a", "b"], ["d", "c"]]
    assert result.verdict[:3] == [
        "There are 2 groups that have never met, so each is ranked by itself.",
        "Group 1: a and b cannot be told apart yet.",
        "Group 2: d is clearly ahead of c.",
    ]


def test_a_model_goes_by_the_last_part_of_its_name_unless_another_has_that_too():
    contestants = [Contestant(model=name) for name in ("one/a", "two/a", "one\\b")]
    contestants.append(Contestant(model="one/c", load_notes=("4-bit",)))
    [group] = rank([Pick(contestants=contestants, winners=(0,))], [], {}).groups
    assert {row.name for row in group} == {"one/a", "two/a", "b", "c (4-bit)"}


def pick_in_compare(app, **changes):
    """Compares three presets, picks the first column and then the second, and returns its view."""
    client = TestClient(build_routes(app), "http://localhost")
    setup = {"varied": "preset", "values": THREE, "length": 50, "blind": True, **changes}
    started = client.post("/page/comparisons", json={"text": "Hi", "settings": {}, **setup})
    assert app.comparisons.get(ME, started.json()).wait(30)
    for index in (0, 1):
        view = client.post(f"/page/comparisons/{started.json()}/columns/{index}/pick").json()
    return view


def test_the_first_blind_pick_in_compare_counts_for_the_same_contestants(app, set_id):
    view = pick_in_compare(app)
    assert view["isCounted"]
    [group] = ranking(app, COMPARE).groups
    assert group[0].preset == view["columns"][0]["label"]
    assert [(row.won, row.lost) for row in group] == [(1, 0), (0, 1), (0, 1)]
    run(app, set_id, THREE)
    assert [row.words for row in ranking(app).groups[0]] == [9] * 3
    assert ranking(app, set_id).pick_count == 0


def test_a_compared_parameter_is_named_beside_its_preset(app, set_id):
    settings = {"preset": "Precise", "sampling": {"top_p": 0.9}}
    pick_in_compare(app, varied="temperature", values=["0.2", "1.3"], settings=settings)
    labels = {row.preset for row in ranking(app).groups[0]}
    assert labels == {"Precise", "Precise with Temperature 1.3"}


@pytest.mark.parametrize(
    "changes", [{"blind": False}, {"place": {"temporary": True}}, {"values": ["Precise"] * 2}]
)
def test_other_picks_in_compare_leave_nothing(app, set_id, changes):
    assert not pick_in_compare(app, **changes)["isCounted"]
    assert app.ranking.picks(ME, EVERYWHERE) == {}


@pytest.mark.parametrize(
    ("text", "prompts"),
    [
        (" a \r\n\nb\na", ("a", "b")),
        ("a\n\nb\n --- \nc\n---\n---", ("a\n\nb", "c")),
        ("a\nb\n---", ("a\nb",)),
        ("a --- b\n----", ("a --- b", "----")),
    ],
)
def test_prompts_are_lines_unless_dashes_separate_them(text, prompts):
    assert parse_prompts(text) == prompts
    assert parse_prompts(format_prompts(prompts)) == prompts


def test_a_save_never_loses_another_set_or_a_newer_change(app):
    sets = app.ranking.sets
    set_id = save_set(app)
    assert list(sets.all(ME)) == [STARTER_ID, set_id]
    opened = sets.get(ME, set_id).revision
    sets.save(ME, PromptSet(name="Mine", prompts=("First",)), set_id, opened)
    with pytest.raises(StaleSave):
        sets.save(ME, PromptSet(name="Mine", prompts=("Second",)), set_id, opened)
    with pytest.raises(AlreadyExists):
        sets.save(ME, PromptSet(name="mine", prompts=("Second",)))
    with pytest.raises(BadInput, match="at least one prompt"):
        sets.save(ME, PromptSet(name="Empty", prompts=()))
    sets.save(ME, PromptSet(name="Other", prompts=("Second",)), set_id, opened)
    assert [each.prompts for each in sets.all(ME).values()] == [
        STARTER.prompts,
        ("First",),
        ("Second",),
    ]


def test_deleting_a_set_takes_only_its_own_replies_and_picks(app, set_id):
    for each in (set_id, STARTER_ID):
        run(app, each, seeds=1)
        prefer_cooler(app, each, most=1)
    app.ranking.delete_set(ME, STARTER_ID)
    assert list(app.ranking.sets.all(ME)) == [set_id]
    assert ranking(app) == ranking(app, set_id)
    assert ranking(app).pick_count == 1


def test_variety_is_the_share_of_phrases_that_two_texts_do_not_share():
    assert difference("a b c d", "A b c, d!") == 0
    assert difference("a b c d", "a b c e") == 0.5
    assert difference("Yes", "No") == 1
    assert difference("", "") == 0


def test_two_characters_count_as_a_word_where_there_are_no_spaces():
    assert word_count("今天天气很好 today") == 4
    assert repetition("我们可以去公园，我们可以看电影。") == 0
    assert repetition("今天天气很好。今天天气很好。") == 1 - 6 / 7
    assert difference("今天天气很好啊", "今天天气很好呢") == 0.5
