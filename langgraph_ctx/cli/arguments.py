"""The commands and their options."""

import argparse
from importlib.metadata import version
from typing import NoReturn

from langgraph_ctx.cli import reading, replay
from langgraph_ctx.cli.playback import DEFAULT_ROOM
from langgraph_ctx.cli.problems import UsageProblem
from langgraph_ctx.cli.recordings import DEFAULT_MODEL


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageProblem(f"{message}. See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="langgraph-ctx",
        description="Try a token budget on recorded chats, and read stored transcripts.",
        epilog="Start with `langgraph-ctx replay`, which needs no file, key or server.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {version('langgraph-ctx')}")
    top.set_defaults(run=lambda _: top.print_help())
    commands = top.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, run: object, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{name}: {purpose}.")
        added.set_defaults(run=run)
        return added

    _replay_options(command("replay", replay.run, "run recorded chats through a real graph"))
    threads = command("threads", reading.threads, "list the threads of a database, newest first")
    show = command("show", reading.show, "print the transcript of a thread")
    export = command("export", reading.export, "write a transcript as JSON Lines or Markdown")
    for each in (threads, show, export):
        each.add_argument("database", metavar="DATABASE", help="a SQLite file or postgresql:// URL")
    threads.add_argument("--json", action="store_true", help="print JSON Lines")
    _thread_options(show)
    _thread_options(export)
    export.add_argument(
        "--format", choices=["jsonl", "markdown"], default="jsonl", help="default: jsonl"
    )
    return top


def _thread_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("thread", metavar="THREAD", help="the id of a thread")
    add("--limit", type=_positive, metavar="N", help="only the last N messages")
    add("--checkpoint", type=_name, metavar="ID", help="as it stood at this checkpoint")
    add("--prompt", action="store_true", help="the compacted messages, in place of the originals")
    add(
        "--messages-key",
        default="messages",
        metavar="KEY",
        help="the state key that holds the messages (default: messages)",
    )


def _replay_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="OpenAI or LangChain messages, as JSON or JSON Lines, gzipped or not; - is standard "
        "input (default: a built-in sample)",
    )
    add(
        "--max-input-tokens",
        type=_positive,
        metavar="N",
        help=f"the budget of a whole request (default: {DEFAULT_ROOM:,} more than the system "
        "prompt and tools take)",
    )
    add("--conversation", type=_positive, metavar="N", help="replay only the file's Nth one")
    add(
        "--model",
        type=_name,
        help=f"count tokens as this model does (default: the file's, or {DEFAULT_MODEL})",
    )
    add(
        "--summarizer",
        type=_name,
        metavar="MODEL",
        help="have this model write the summaries, through ChatOpenAI; reads OPENAI_API_KEY and "
        "OPENAI_BASE_URL",
    )
    add("--db", type=_name, metavar="PATH", help="keep the threads in this SQLite file")
    add("--json", action="store_true", help="print the result as JSON")


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 13:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number, such as 8000")
    return int(text)


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text
