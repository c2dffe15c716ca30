"""Times soul-mcp at several sizes, and measures its recall."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks import homes, learning, one_call, quality, report, speed, years


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, help="labelled conversations, as JSON")
    parser.add_argument("--only", choices=["speed", "recall", "one-call", "learning", "years"])
    parser.add_argument("--keep", type=Path, help="a folder for the homes of `years`, to use them again")
    parser.add_argument("--release", help="the soul-mcp command of another release, to compare its reviews")
    parser.add_argument("--homes", default="100,1000,10000,100000,vault", help="numbers of entries, or vault")
    parser.add_argument("--distinct", type=int, default=4000, help="distinct texts in a home; each is embedded once")
    parser.add_argument("--brief", action="store_true", help="time only the server's main calls")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    sets = [json.loads(path.read_bytes()) for path in options.sets]
    if options.only in (None, "speed"):
        columns = {}
        for size in options.homes.split(","):
            with tempfile.TemporaryDirectory() as name:
                folder, texts = Path(name).resolve(), homes.Texts(options.seed)
                if size == "vault":
                    title, pool = "10,000 notes", homes.write_vault(folder / "home", texts, 10_000, options.distinct)
                else:
                    title = f"{int(size):,}"
                    pool = homes.write_entries(folder / "home", texts, int(size), options.distinct)
                columns[title] = speed.Bench(folder, texts, pool).run(options.brief)
        report.table("ms", columns)
    if options.only in (None, "recall"):
        with tempfile.TemporaryDirectory() as name:
            shares, rates = quality.measure(Path(name), sets)
        report.table("recall@10", shares)
        report.table("prompt hook", rates)
    if options.only in (None, "one-call"):
        with tempfile.TemporaryDirectory() as name:
            report.table("one call", one_call.measure(Path(name).resolve(), [*sets, quality.LISTS_IN_CHATS]))
    if options.only in (None, "learning"):
        with tempfile.TemporaryDirectory() as name:
            report.table("prompts", {"held out": learning.prompts(Path(name).resolve())})
            report.table("review", learning.reviews(Path(name).resolve(), sets))
        if options.release:
            with tempfile.TemporaryDirectory() as name:
                report.table("other release", learning.reviews(Path(name).resolve(), sets, [options.release]))
    if options.only in (None, "years"):
        with tempfile.TemporaryDirectory() as name:
            folder = (options.keep or Path(name)).resolve()
            report.table("ms", years.measure(folder, options.seed, options.distinct))


main()
