"""The installed command as a process: terminals, signals, pipes and resource limits."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import gatewright as gw
from tests.cli.driver import run_cli
from tests.cli.helpers import list_statuses, triage_ticket, write_orders
from tests.cli.terminal import COMMAND, Terminal
from tests.helpers import wait_until
from tests.models.loopback import HANG

RUN_ARGUMENTS = ("run", "shop.py", "orders.csv", "--concurrency", "1")
TRANSACTION_SOURCE = """
import gatewright as gw
from shop import Order, price

@gw.effect
def save(order: Order, tx: gw.Tx) -> None:
    price.fn(order)

saving = gw.Graph("saving", input=Order, id=lambda order: order.id)
saving.chain(gw.START, save, gw.END)
"""
PRINTING_EFFECT_SOURCE = """
import os, time
from pathlib import Path
import gatewright as gw
from shop import Order, price

@gw.effect
def send(order: Order) -> None:
    if order.item == "slow":
        Path("started").write_text(order.id)
        while not os.path.samestat(os.fstat(1), os.stat(os.devnull)):
            time.sleep(0.01)
        Path("stdout_discarded").write_text(order.id)
    price.fn(order)
    print("sent", order.id, flush=True)
    with open("sent", "a") as file:
        print(order.id, file=file)

sending = gw.Graph("sending", input=Order, id=lambda order: order.id)
sending.chain(gw.START, send, gw.END)
"""


@pytest.fixture
def slow_orders(shop):
    """Four orders. The step of order 2 appends its id to the file `started`, and blocks until `release_slow_step`."""
    write_orders("1,verbose,1", "2,slow,1", "3,pen,1", "4,pen,1")


def wait_for_file(name):
    wait_until(lambda: Path(name).exists() and Path(name).read_text(), description=f"the file {name}")


def wait_for_stopping_message(process):
    for line in process.stderr:
        if "Stopping" in line:
            return


def release_slow_step():
    Path("released").touch()


def finish_batch():
    """Run the remaining rows, and return one id for each time that the slow step started."""
    release_slow_step()
    assert list_statuses("run shop.py orders.csv") == ["done"] * 4
    return Path("started").read_text().split()


def run_with_resource_limit(*arguments, resource_id, max_bytes):
    return subprocess.run(
        [COMMAND, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource_id, (max_bytes, max_bytes)),
    )


def test_ctrl_c_finishes_the_step_in_flight_and_keeps_the_old_result_file(slow_orders):
    Path("out.csv").write_text("old")
    terminal = Terminal(*RUN_ARGUMENTS, "-o", "out.csv")
    terminal.expect("1/4 rows")
    wait_for_file("started")
    terminal.sendintr()
    terminal.expect("Stopping")
    release_slow_step()
    assert terminal.wait_for_exit() == 130
    screen = terminal.render_screen()
    assert "4 rows: 1 done, 3 not finished" in screen
    assert "pricing 1" in screen.splitlines()
    assert "/4 rows" not in screen
    assert Path("out.csv").read_text() == "old"
    assert finish_batch() == ["2"]


def test_second_ctrl_c_does_not_wait_for_a_blocked_node(slow_orders):
    terminal = Terminal(*RUN_ARGUMENTS)
    terminal.expect("1/4 rows")
    wait_for_file("started")
    terminal.sendintr()
    terminal.expect("Stopping")
    terminal.sendintr()
    assert terminal.wait_for_exit() == 130
    assert "Traceback" not in terminal.render_screen()
    assert finish_batch() == ["2", "2"]


def test_second_ctrl_c_does_not_wait_for_an_open_transaction(slow_orders):
    Path("saving.py").write_text(TRANSACTION_SOURCE)
    terminal = Terminal("run", "saving.py:saving", "orders.csv")
    wait_for_file("started")
    terminal.sendintr()
    terminal.expect("Stopping")
    terminal.sendintr()
    assert terminal.wait_for_exit() == 130
    release_slow_step()
    assert list_statuses("run saving.py:saving orders.csv") == ["done"] * 4


def test_sigterm_finishes_the_step_in_flight_of_an_evaluation(shop):
    Path("cases.jsonl").write_text('{"input": {"id": "2", "item": "slow", "amount": 1}, "expected": {"total": 2}}')
    with subprocess.Popen([COMMAND, "eval", "shop.py", "cases.jsonl"], stderr=subprocess.PIPE, text=True) as process:
        wait_for_file("started")
        process.terminate()
        wait_for_stopping_message(process)
        release_slow_step()
        process.stderr.read()
    assert process.returncode == 143
    with gw.Engine(create=False) as engine:
        (run,) = engine.runs()
        assert [step.kind for step in engine.steps(run)] == ["step"]


@pytest.mark.parametrize(
    ("signal_number", "expected_return_code", "expected_start_count"),
    [(signal.SIGKILL, -9, 2), (signal.SIGTERM, 143, 1), (signal.SIGHUP, 129, 1)],
)
def test_batch_resumes_after_a_signal(slow_orders, signal_number, expected_return_code, expected_start_count):
    command = [COMMAND, *RUN_ARGUMENTS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_for_file("started")
        process.send_signal(signal_number)
        wait_for_stopping_message(process)
        release_slow_step()
        process.stderr.read()
    assert process.returncode == expected_return_code
    assert finish_batch() == ["2"] * expected_start_count


def test_closing_the_terminal_records_the_effect_in_flight_and_starts_no_other(slow_orders):
    Path("sending.py").write_text(PRINTING_EFFECT_SOURCE)
    terminal = Terminal("run", "sending.py:sending", "orders.csv", "--concurrency", "1")
    wait_for_file("started")
    terminal.ptyproc.fileobj.close()
    wait_for_file("stdout_discarded")
    terminal.kill(signal.SIGHUP)  # A shell sends a second SIGHUP after the kernel's.
    release_slow_step()
    wait_until(lambda: not terminal.isalive(), description="the command to exit")
    assert terminal.exitstatus == 129
    assert Path("sent").read_text().split() == ["1", "2"]
    assert list_statuses("run sending.py:sending orders.csv") == ["done"] * 4
    assert sorted(Path("sent").read_text().split()) == ["1", "2", "3", "4"]


def test_sighup_is_ignored_under_nohup(slow_orders):
    command = ["nohup", COMMAND, *RUN_ARGUMENTS, "--json"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        wait_for_file("started")
        process.send_signal(signal.SIGHUP)
        release_slow_step()
        statuses = [json.loads(line)["status"] for line in process.stdout]
    assert (process.returncode, statuses) == (0, ["done"] * 4)


def test_node_that_prints_to_a_closed_pipe_does_not_fail(shop):
    write_orders(*(f"{index},verbose,1" for index in range(4)))
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = subprocess.run([COMMAND, *RUN_ARGUMENTS], stdout=write_end, env=os.environ | {"PYTHONUNBUFFERED": "1"})
    os.close(write_end)
    assert process.returncode == 141
    assert list_statuses("run shop.py orders.csv") == ["done"] * 4


def test_review_commands_work_on_a_narrow_terminal(shop):
    write_orders("an-order-with-a-long-id,car,9000", "2,van,9000", "3,bus,9000")
    run_cli(" ".join(RUN_ARGUMENTS))
    list_terminal = Terminal("review", "list", columns=34)
    list_terminal.wait_for_exit()
    assert "an-order-with-a-long-id" in list_terminal.render_screen()
    terminal = Terminal("review", columns=34)
    for prompt, response in (("> ", "a"), ("> ", "r"), ("Reason: ", "Too expensive.")):
        terminal.expect(prompt)
        terminal.sendline(response)
    terminal.expect("> ")
    terminal.sendintr()
    assert terminal.wait_for_exit() == 0
    assert list_statuses("review list --status all") == ["accepted", "rejected", "open"]


@pytest.mark.parametrize("flag", ["--json", "--verbose"])
def test_closed_stdout_exits_without_an_error_message(shop, flag):
    write_orders(*(f"{index},{'pen' * 100},1" for index in range(500)))
    with subprocess.Popen([COMMAND, *RUN_ARGUMENTS, flag], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read().endswith(b"shop: 500 rows.\n\n")
    assert process.returncode == 141


def test_rows_are_read_from_stdin_and_subprocess_output_goes_to_stderr(shop):
    source = Path("shop.py").read_text()
    Path("shop.py").write_text(source.replace('print("pricing", order.id)', '__import__("os").system("echo noise")'))
    process = subprocess.run(
        [COMMAND, "run", "shop.py", "-", "--json"], input=b"id\titem\tamount\n1\tverbose\t2\n", capture_output=True
    )
    assert json.loads(process.stdout)["output"]["total"] == "4"
    assert b"noise" in process.stderr


def test_file_size_limit_is_reported_and_the_batch_resumes(shop):
    write_orders(*(f"{index},pen,1" for index in range(200)))
    process = run_with_resource_limit(*RUN_ARGUMENTS, resource_id=resource.RLIMIT_FSIZE, max_bytes=400_000)
    assert process.returncode == 2
    assert "space" in process.stderr
    assert "Traceback" not in process.stderr
    assert list_statuses("run shop.py orders.csv") == ["done"] * 200


def test_oversized_rows_are_rejected_under_a_memory_limit(shop):
    with Path("orders.jsonl").open("w") as file:
        file.write('{"id": 1, "item": "pen", "amount": 1}\n{"id": 2, "amount": 1, "item": "')
        file.writelines("x" * 2**20 for _ in range(40))
        file.write('"}\n{"id": 3, "amount": 1, "item": ' + "[" * 100_000 + "]" * 100_000 + "}\n")
    process = run_with_resource_limit(
        "run", "shop.py", "orders.jsonl", "--json", resource_id=resource.RLIMIT_DATA, max_bytes=400 * 2**20
    )
    valid_row, long_row, nested_row = map(json.loads, process.stdout.splitlines())
    assert valid_row["status"] == "done"
    assert "limit" in long_row["reason"]
    assert "nested" in nested_row["reason"]


def test_live_progress_shows_usage_and_keeps_another_progress_bar_on_one_line(server):
    server.set_script(triage_ticket, HANG)
    print_bar = "    print(*(f'\\rLoading {percent}%' for percent in range(101)), file=__import__('sys').stderr)\n"
    Path("triage.py").write_text(Path("triage.py").read_text().replace("    feedback =", f"{print_bar}    feedback ="))
    terminal = Terminal("run", "triage.py", "tickets.csv", "--concurrency", "1")
    terminal.expect_exact("1/3 rows · 2 calls · $0.0020")
    assert [line for line in terminal.render_screen().splitlines() if "Loading" in line] == ["Loading 100%"] * 2
    terminal.kill(signal.SIGKILL)
    terminal.wait_for_exit()
