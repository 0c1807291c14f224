"""The commands give no warnings."""

import subprocess
import sys


def test_laws_that_label_their_draws_are_verified_without_a_warning():
    main = "import sys; from cellfold_laws.cli import main; sys.exit(main())"
    words = ["verify", "problem_text", "histories_follow_the_model", "--effort", "quick"]
    done = subprocess.run([sys.executable, "-W", "always", "-c", main, *words], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
