import json
from dataclasses import dataclass

import pytest

from langgraph_ctx.cli import main


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def data(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def complaint(self):
        """The one line of a failure, which is all that it printed."""
        assert self.status != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty directory."""
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "LANGGRAPH_AES_KEY"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Done(status, *capsys.readouterr())

    return run


@pytest.fixture
def replay(cli, tmp_path):
    """Replays a file named `chat.json` that holds these bytes, this text or this value."""

    def run(content, *options):
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        (tmp_path / "chat.json").write_bytes(content)
        return cli("replay", "chat.json", *options)

    return run
