"""Exports programs with PyTorch, runs each with `COMMAND run`, and compares the results.

cargo xtask exported check operators --only 'add *pool*' --seed 3
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import architectures
import cases
import forms
import opinfo


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["operators", "architectures", "forms"])
    parser.add_argument("--only", default="*", help="globs of names, with spaces between them")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--more-dtypes", type=int, default=1, help="beside float32; 7 is all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a folder to leave the programs in")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        models = {
            name: model
            for name, model in architectures.MODELS.items()
            if opinfo.matches(name, args.only)
        }
        suite = {
            "operators": opinfo.cases(args.seed, folder, args.only, args.more_dtypes),
            "architectures": architectures.cases(args.seed, folder, models),
            "forms": (
                case
                for case in forms.cases(args.seed, folder)
                if opinfo.matches(case.name, args.only)
            ),
        }[args.suite]
        return cases.report(args.command, suite, ["--device", args.device])


if __name__ == "__main__":
    sys.exit(not main())
