"""Runs soul-mcp and its peers side by side, over stdio, on the same labelled sets. Installs the peers if need be."""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from benchmarks import quality, report
from benchmarks.clients import text_of
from benchmarks.products import PEERS, PRODUCTS

CHARTED = ["recall@10", "store, ms", "search, ms", "start to first search, ms", "resident MB", "searchable per second"]


def _measure_set(product, data, samples, by_search):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        with product.start(home) as server:
            samples["schemas, bytes"].append(len(json.dumps(server.tools, separators=(",", ":"))))
            began = time.perf_counter()
            for memory in data["memories"]:
                started = time.perf_counter()
                product.store(server, memory)
                samples["store, ms"].append(1e3 * (time.perf_counter() - started))
            product.settle(server)
            samples["searchable per second"].append(len(data["memories"]) / (time.perf_counter() - began))
            # A product may change its model on seeing the language of the questions.
            for question in data["questions"][:10]:
                product.search(server, question["question"], quality.LIMIT, **next(iter(product.searches.values())))
            product.settle(server)
            for label, extra in product.searches.items():
                for question in data["questions"]:
                    started = time.perf_counter()
                    hits, reply = product.search(server, question["question"], quality.LIMIT, **extra)
                    figures = by_search[label]
                    figures["search, ms"].append(1e3 * (time.perf_counter() - started))
                    figures["reply, bytes"].append(len(text_of(reply)))
                    figures["text of its hits, bytes"].append(sum(map(len, hits)))
                    figures["recall@10"].append(quality.share_found(hits, data["memories"], question))
            samples["resident MB"].append(server.rss_mb())
        started = time.perf_counter()
        with product.start(home) as server:
            samples["start to tools/list, ms"].append(1e3 * server.startup)
            product.search(server, data["questions"][0]["question"], quality.LIMIT, **extra)
            samples["start to first search, ms"].append(1e3 * (time.perf_counter() - started))


def measure(product, sets):
    """A peer is given the recall of its best search setting and the time of its fastest."""
    samples, by_search = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for data in sets:
        _measure_set(product, data, samples, by_search)
    best = max(by_search.values(), key=lambda figures: mean(figures["recall@10"]))
    return {name: median(values) for name, values in (best | samples).items()} | {
        "recall@10": mean(best["recall@10"]),
        "search, ms": min(median(figures["search, ms"]) for figures in by_search.values()),
    }


def main():
    parser = argparse.ArgumentParser(prog="make bench-peers ARGS=...", description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="labelled conversations, as JSON")
    parser.add_argument("--products", default=",".join(PRODUCTS))
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    options = parser.parse_args()
    if not (PEERS / "cache").exists():
        subprocess.run(["bash", str(Path(__file__).with_name("setup-peers"))], check=True)
    sets = [json.loads(path.read_bytes()) for path in options.sets]
    columns = {name: measure(PRODUCTS[name](), sets) for name in options.products.split(",")}
    report.table("", columns)
    if options.chart:
        options.chart.write_text(report.chart(columns, CHARTED), encoding="utf-8")


main()
