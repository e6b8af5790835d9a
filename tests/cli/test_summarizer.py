"""`--summarizer` through the real ChatOpenAI, against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

SUMMARY = "Close the checkout incident."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        message = {"role": "assistant", "content": json.dumps({"goal": SUMMARY})}
        reply = {
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100},
        }
        known = request["model"] == "small"
        body = json.dumps(reply if known else {"error": {"message": "No such model."}}).encode()
        self.send_response(200 if known else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def requests(cli, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server.requests
        server.shutdown()


def test_the_summarizer_is_shown_what_leaves_and_its_words_reach_the_prompt(cli, requests):
    result = cli("replay", "--summarizer", "small", "--db", "c.db", "--json").data
    steps = result["conversations"][0]["steps"]
    assert all(step["messages"]["summarized"] for step in steps if step["messages"]["dropped"])
    assert result["summarizer_tokens"] == 100 * len(requests) > 0
    assert "never restart the primary database" in requests[0]["messages"][-1]["content"]
    assert SUMMARY in cli("show", "c.db", "sample", "--prompt").out
    assert SUMMARY not in cli("show", "c.db", "sample").out


def test_a_failing_summarizer_is_reported_and_the_replay_goes_on(cli, requests):
    done = cli("replay", "--summarizer", "misspelt")
    assert done.status == 0
    assert "summarizer failed" in done.out
    assert "whole: " in done.out
    (warning,) = [line for line in done.err.splitlines() if not line.startswith("Replaying")]
    assert "NotFoundError" in warning


def test_without_the_option_no_model_is_called(cli, requests):
    assert cli("replay", "--json").data["summarizer_tokens"] == 0
    assert requests == []


def test_a_missing_key_is_named(cli, requests, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "needs OPENAI_API_KEY" in cli("replay", "--summarizer", "small").complaint
