"""`gonka-poc selftest`: whether a server mines, validates and replays correctly, in one table."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

from gonka_poc.cli.artifact_files import ArtifactFile, read_artifact_file
from gonka_poc.cli.client import Client
from gonka_poc.cli.network import thresholds_for
from gonka_poc.cli.outcome import FAILED, PASSED, CannotRun, CheckFailed
from gonka_poc.cli.poc_checks import PocChecks
from gonka_poc.cli.probe import check_overlay
from gonka_poc.cli.replay_checks import ReplayChecks
from gonka_poc.cli.servers import ensure_idle, model_names
from gonka_poc.protocol.fraud import StatTest

# For comparing a server with itself, where the network has no threshold for the model.
OWN_DIST_THRESHOLD = 0.4
PASS, FAIL, SKIPPED = "pass", "FAIL", "skipped"


@dataclass(frozen=True)
class Row:
    check: str
    result: str
    detail: str


def _row(name: str, check: Callable[[], str]) -> Row:
    print(f"checking: {name}", file=sys.stderr, flush=True)
    try:
        return Row(name, PASS, check())
    except CheckFailed as failure:
        return Row(name, FAIL, str(failure))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        return Row(name, FAIL, f"the answer has an unexpected form ({type(error).__name__}: {error})")


def _read_reference(options: argparse.Namespace) -> ArtifactFile | None:
    if options.reference is None:
        return None
    reference = read_artifact_file(options.reference)
    if missing := [name for name in ("block_hash", "public_key", "seq_len") if name not in reference.challenge]:
        raise CannotRun(f"{reference.path} lacks {', '.join(missing)}, so its nonces cannot be recomputed")
    return reference


def _stat_test(options: argparse.Namespace, reference: ArtifactFile | None, network: float | None) -> StatTest:
    fallback = reference.dist_threshold if reference else None, network, None if reference else OWN_DIST_THRESHOLD
    for threshold in (options.dist_threshold, *fallback):
        if threshold is not None:
            return StatTest(threshold, options.p_mismatch, options.fraud_threshold)
    raise CannotRun(f"{options.reference} states no threshold; give the network's for this model with --dist-threshold")


def _rows(options: argparse.Namespace) -> Iterator[Row]:
    client = Client(options.url, options.timeout, options.api_key)
    reference = _read_reference(options)
    cure = "" if options.model else "; if that is the reference's model under another name, name it with --model"
    names = model_names(client, options.model or (reference.model if reference else None), cure)
    thresholds = thresholds_for(names)
    poc = PocChecks(
        client, names[0], options.seq_len, options.nonces, _stat_test(options, reference, thresholds.distance)
    )
    replay = ReplayChecks(client, names[0], thresholds.similarity if options.similarity is None else options.similarity)

    overlay = _row("overlay", lambda: f"{check_overlay(client)}, serving {names[0]}")
    yield overlay
    if overlay.result == PASS:
        ensure_idle(client, will_mine=not options.no_round, cure="wait, or add --no-round")
    # The round comes first, while the server is known to be idle.
    if options.no_round:
        yield Row("mines", SKIPPED, "--no-round")
    else:
        yield _row("mines", lambda: poc.mines(options.callback_host))
    yield _row("computes nonces", poc.computes)
    yield _row("accepts honest work", poc.accepts_honest)
    yield _row("detects fraud", poc.detects_fraud)
    yield _row("token ids", replay.token_ids)
    yield _row("logprobs modes", replay.logprobs_modes)
    yield _row("replays", replay.replay)
    yield _row("grammar", replay.grammar)
    yield _row("bad token id", replay.bad_id)
    if reference is None:
        yield Row("agrees with network", SKIPPED, "unconfirmed: needs --reference")
    else:
        yield _row("agrees with network", lambda: poc.agrees_with(reference, options.sample))


def run(options: argparse.Namespace) -> int:
    rows = list(_rows(options))
    passed = all(row.result != FAIL for row in rows)
    if options.json:
        print(json.dumps({"passed": passed, "checks": [asdict(row) for row in rows]}))
    else:
        for row in (Row("CHECK", "RESULT", "DETAIL"), *rows):
            print(f"{row.check:<21}{row.result:<9}{row.detail}")
    return PASSED if passed else FAILED
