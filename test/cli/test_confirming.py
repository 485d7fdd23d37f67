"""At a terminal, a bulk or cascading command shows its plan and asks first."""

import os
import pty
import subprocess
from contextlib import contextmanager, suppress

import pytest

from support.examples import rereco
from support.server import REQMGR, clean_environment

QUESTION = "Go ahead?"
COMMANDS = [("cancel", "{}"), ("status", "{}", "rejected", "--cascade"), ("bulk", "status", "rejected", "{}")]


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.text = ""

    def read_until(self, wanted):
        with suppress(OSError):  # Reading fails once the command has ended.
            while wanted not in self.text:
                self.text += os.read(self.descriptor, 4096).decode()
        return self.text

    def answer(self, line):
        os.write(self.descriptor, f"{line}\n".encode())


@contextmanager
def at_terminal(server, command, name, exit_code):
    ours, theirs = pty.openpty()
    arguments = [REQMGR, *(word.format(name) for word in command)]
    environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir))
    with subprocess.Popen(arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        try:
            yield Terminal(ours)
            assert process.wait(60) == exit_code
        finally:
            process.kill()
            os.close(ours)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("answer", "exit_code", "status"), [("y", 0, "rejected"), ("", 1, "new")])
def test_the_plan_is_shown_and_the_answer_decides(server, client, command, answer, exit_code, status):
    name = client.create(rereco()).name
    with at_terminal(server, command, name, exit_code) as terminal:
        assert "rejected" in terminal.read_until(QUESTION)
        assert client.document(name)["RequestStatus"] == "new"
        terminal.answer(answer)
    assert client.document(name)["RequestStatus"] == status


def test_nothing_is_done_if_the_plan_changes_before_the_answer(server, client):
    name = client.create(rereco()).name
    with at_terminal(server, COMMANDS[2], name, 1) as terminal:
        terminal.read_until(QUESTION)
        client.approve(name)
        terminal.answer("y")
        assert "preview it again" in terminal.read_until("preview it again")
    assert client.document(name)["RequestStatus"] == "assignment-approved"


def test_yes_and_pipes_are_not_asked(server, client):
    first, second = (client.create(rereco()).name for _ in range(2))
    with at_terminal(server, ("cancel", "{}", "--yes"), first, 0) as terminal:
        assert QUESTION not in terminal.read_until(QUESTION)
    assert QUESTION not in server.cli("cancel", second, input="").stdout
    assert {client.document(name)["RequestStatus"] for name in (first, second)} == {"rejected"}
