"""The process that `test_faults.py` starts: the command line, with less to score."""

import os
import sys


def run(arguments, log, file_limit):
    import resource

    from kb_distill.calibration import held_out
    from kb_distill.cli import main
    from kb_distill.training import trainer

    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    # A limit on the size of files makes writes fail as a full disk does.
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    held_out.MOST.update(calibration=1, test=2)
    trainer._CHECKPOINT_SECONDS = 1
    main([*map(str, arguments), "--epochs", "1"])
