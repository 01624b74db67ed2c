"""How much a command slows down beside a process that keeps one core busy: busy.py [--fresh] fieldmark train ..."""

import argparse
import subprocess
import sys
import tempfile

from measuring import cost, hardware


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="give every run an empty cache")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()

    def seconds():
        with tempfile.TemporaryDirectory() as cache:
            return cost(*given.command, **({"FIELDMARK_CACHE": cache} if given.fresh else {})).seconds

    print(hardware())
    for _ in range(given.rounds):
        alone = seconds()
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside = seconds()
            finally:
                busy.kill()
        print(f"alone {alone:.1f} s, beside a busy process {beside:.1f} s: {beside / alone:.2f} times", flush=True)


if __name__ == "__main__":
    main()
