"""The entry point of a process that names the GPUs which the installed llama.cpp can use."""

from ...workers.channel import claim_standard_streams
from .library import find_gpus


def main() -> None:
    channel = claim_standard_streams()
    try:
        channel.send(find_gpus())
    except ImportError:
        channel.send({})


if __name__ == "__main__":
    main()
