"""Four writers that are killed at random, beside an editor: python tests/stress.py --kills 1000

Each writer notes a step before it starts and after it is acknowledged. A step in between may have happened or not.
The editor saves the shared MEMORY.md by rename and takes no lock, so it drops new entries and brings back forgotten
ones. All of that must be told of, and once it is reversed both memory files must be exact.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import filelock  # noqa: F401  (loaded before forking, like all that a writer needs)

import soul_mcp.search.finding  # noqa: F401
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.context.journal import Journal
from soul_mcp.exceptions import Busy, Conflict, NotFound
from soul_mcp.store import disk, entries
from soul_mcp.store.home import Home
from soul_mcp.voice import settings

WRITERS = 4
KILLS_PER_HOME = 100


def text_of(name):
    """Some texts span many pages, so that a kill can land inside their write."""
    return f"{name} begins\n{'filler ' * random.Random(name).choice([1] * 30 + [700, 700, 6000])}\n{name} ends"


@contextlib.contextmanager
def opened(folder):
    config = Config(folder / "home", folder / "cache", project=str(folder))
    home = Home.open(config)
    with contextlib.closing(App(config).services.memory) as memory:
        yield home, memory


def write(folder, life, seed):
    dice, mine = random.Random(seed), {False: [], True: []}
    with opened(folder) as (home, memory), open(folder / f"{life}.steps", "wb", buffering=0) as steps:
        for number in itertools.count():
            name, shared = f"w{life}n{number}", dice.random() < 0.4
            action = dice.choice(["store"] * 5 + ["replace", "replace", "forget", "molt", "configure"])
            action = "store" if action in ("replace", "forget") and not mine[shared] else action
            target = mine[shared].pop() if action in ("replace", "forget") else None
            step = {"name": name, "action": action, "shared": shared, "target": target}
            steps.write(f"\n{json.dumps(step)}".encode())
            try:
                if action == "forget":
                    memory.forgetting.forget(target, revert=True)
                elif action == "molt":
                    Journal(home).write(text_of(name))
                elif action == "configure":
                    settings.store(home.settings, {"voice": "custom", "voice_prompt": name})
                else:
                    step["id"] = memory.remember(text_of(name), replaces=target, shared=shared).id
                    mine[shared].append(step["id"])
            # The editor may have dropped the entry that was to be replaced or forgotten.
            except (Busy, Conflict, NotFound):
                if not shared:
                    raise
                continue
            steps.write(f"\n{json.dumps(step | {'done': True})}".encode())


def edit(folder):
    """Mostly it looks whether the file has changed just before it saves. Now and then it saves a stale copy."""
    file, copy = folder / "home" / "MEMORY.md", folder / "home" / ".MEMORY.md.swp"
    for number in itertools.count():
        time.sleep(0.02)
        seen = disk.signature_of(file)
        data = file.read_bytes().partition(b"\n")[2]
        copy.write_bytes(f"# Edit {number}\n".encode() + data)
        if careless := number % 20 == 19:
            time.sleep(0.05)
        is_stale = disk.signature_of(file) != seen
        if careless or not is_stale:
            copy.replace(file)
            with open(folder / "stale", "ab") as tally:
                tally.write(b"." * is_stale)


def fork(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


def storm(folder, kills, dice):
    with opened(folder) as (home, _):
        home.start()
    lives = itertools.count()
    running = [fork(write, folder, next(lives), dice.random()) for _ in range(WRITERS)]
    editor, alive = fork(edit, folder), []
    try:
        for _ in range(kills):
            time.sleep(dice.uniform(0, 0.25))
            alive.append(kill(running.pop(dice.randrange(WRITERS))))
            running.append(fork(write, folder, next(lives), dice.random()))
    finally:
        alive += [kill(pid) for pid in [editor, *running]]
    assert all(alive), "a process failed before it was killed"


def steps_in(folder):
    steps = {}
    for line in b"".join(file.read_bytes() for file in folder.glob("*.steps")).splitlines():
        with contextlib.suppress(ValueError):
            step = json.loads(line)
            steps[step["name"]] = step
    return steps


def check(folder):
    steps = steps_in(folder)
    done = [step for step in steps.values() if step.get("done")]
    counts = Counter(step["action"] for step in done)
    forgets = {step["target"]: step for step in steps.values() if step["action"] == "forget"}
    with opened(folder) as (home, memory):
        # No lock is left held, and the next entry is whole.
        for shared in (False, True):
            memory.remember(text_of(f"last-{shared}"), shared=shared)
        for problem in memory.outside.problems():
            counts[problem.code] += len(memory.outside.reverse(problem.code).entries)
        found = [entry for file in (memory.file, home.root / "MEMORY.md") for entry in entries.parse(file.read_bytes())]
        by_id = {entry.id: entry for entry in found}
        assert len(by_id) == len({entry.text for entry in found}) == len(found), "an entry is doubled"
        assert all(entry.text == text_of(entry.text.partition(" ")[0]) for entry in found), "an entry is torn"
        replaced = {old for entry in found for old in entry.replaces}
        assert {hit.id for hit in memory.recent(10**6)} == by_id.keys() - replaced, "the index differs from the files"
        forgotten = {gone.id: gone for gone in memory.forgetting.forgotten()}
        assert not [gone.id for gone in forgotten.values() if gone.by_hand], "an entry is left to restore by hand"
        counts["stale saves"] = len((folder / "stale").read_bytes())

        for step in (step for step in done if "id" in step):
            entry, forget = by_id.get(step["id"]), forgets.get(step["id"])
            if entry:
                assert entry.text == text_of(step["name"])
                assert not step["target"] or step["target"] in entry.replaces
                assert not (forget and forget.get("done")), f"forgotten, yet there: {step}"
            else:
                assert forget and forgotten[step["id"]].text == text_of(step["name"]), f"lost: {step}"

        journal = Journal(home)
        molts = Counter(journal.read(path).summary for path in journal.paths())
        assert all(count == 1 and text == text_of(text.partition(" ")[0]) for text, count in molts.items())
        assert all(text_of(step["name"]) in molts for step in done if step["action"] == "molt")
        if counts["configure"]:
            life, _, number = (last := settings.load(home.settings).voice_prompt).partition("n")
            later = (f"{life}n{after}" for after in range(int(number) + 1, len(steps)))
            assert steps[last]["action"] == "configure"
            assert not any(steps[name]["action"] == "configure" for name in later if steps.get(name, {}).get("done"))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not hasattr(os, "fork"):
        raise SystemExit("This needs fork, which Windows lacks.")
    dice, counts = random.Random(options.seed), Counter()
    for start in range(0, options.kills, KILLS_PER_HOME):
        with tempfile.TemporaryDirectory() as name:
            folder, kills = Path(name).resolve(), min(KILLS_PER_HOME, options.kills - start)
            storm(folder, kills, dice)
            counts += check(folder) + Counter(kills=kills)
    print(json.dumps(counts, indent=1))


if __name__ == "__main__":
    main()
