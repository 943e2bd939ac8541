"""`inception-input run`, and the processes that a patched program starts."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT

RUN = [sys.executable, "-m", "inception_input", "run"]
IS_PATCHED = "hasattr(__import__('PIL.Image').Image.Image.resize, '__wrapped__')"


def run(*command, prefix=RUN, **variables):
    options = {"capture_output": True, "text": True, "timeout": 60, "cwd": ROOT}
    return subprocess.run([*prefix, *command], env=os.environ | variables, **options)


def test_run_patches_a_python_that_a_shell_starts():
    done = run("sh", "-c", f'"$0" -c "print({IS_PATCHED})"', sys.executable)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_run_passes_on_arguments_and_the_status():
    code = "import sys; print(sys.argv[1:]); sys.exit(7)"
    done = run("--explain", sys.executable, "-c", code, "--explain", "a b", "--help")
    assert (done.stdout, done.returncode) == ("['--explain', 'a b', '--help']\n", 7)


def test_run_passes_on_signals():
    code = "import time; print(flush=True); time.sleep(60)"
    with subprocess.Popen([*RUN, sys.executable, "-c", code], stdout=-1, cwd=ROOT) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM


def test_run_keeps_an_existing_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    code = f"import sitecustomize; print(sitecustomize.MARK, {IS_PATCHED})"
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    assert run(sys.executable, "-c", code, PYTHONPATH=path).stdout == "theirs True\n"


def test_run_names_a_missing_command():
    done = run("no-such-trainer")
    assert done.returncode == 127
    assert "no-such-trainer" in done.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_patched_as_their_parent_is(method):
    code = f"""if True:
        import multiprocessing, inception_input
        for change in inception_input.patch, inception_input.unpatch:
            change()
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(eval, [{IS_PATCHED!r}]))
    """
    assert run("-c", code, prefix=[sys.executable]).stdout == "True\nFalse\n"
