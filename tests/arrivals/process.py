"""`trackmatch arrivals` as a process on a real broker."""

from tests.worker.deployment import Process

# Process puts `run` last, so this swaps it for the real arguments.
_PROGRAM = "import sys; from trackmatch.cli import main; main(sys.argv[1:-1])"


class ArrivalsProcess(Process):
    def __init__(self, sandbox, log, *arguments, **settings):
        super().__init__(sandbox, log, ("-c", _PROGRAM, "arrivals", *map(str, arguments)), client={}, **settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
