import subprocess
import sys

SIGNALLED_IN_A_FINALISER = """
import signal, time
from fairexp.cli.main import stop_on_signals

class Litter:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

stop_on_signals()
try:
    Litter()
    for _ in range(1000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_signal_that_lands_in_a_finaliser_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", SIGNALLED_IN_A_FINALISER], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
