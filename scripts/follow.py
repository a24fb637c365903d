"""The jobs of the workflow that follows vLLM. Needs only the standard library.

follow.py bump VENEER [FLAG…]      bump all that is outdated, with these flags
follow.py test RELEASE COMMAND…    apply those changes, and run the tests
follow.py propose                  apply them, and open or update the pull request
follow.py warn VENEER OVERLAY DIR  drift from the overlay's release to a checkout of vLLM
"""

import json
import os
import re
import subprocess
import sys
from collections import deque
from pathlib import Path

BUMP, TESTED = Path("build/bump"), Path("build/tested")
PATCH, RELEASES, REPORT = BUMP / "changes.patch", BUMP / "releases.json", BUMP / "report.md"
APPLY = ("git", "apply", "--whitespace=nowarn", str(PATCH))
BRANCH = "follow/vllm"
LONGEST_BODY = 60_000  # GitHub refuses more than 65,536 characters
LOG_LINES, LOG_WIDTH = 30, 200


def bump(veneer: str, *flags: str) -> None:
    news = json.loads(_findings(veneer, "outdated", "--json"))["news"]
    releases = list(dict.fromkeys(item["vllm"] for item in news if item["can_bump"]))
    waiting = [f"- `{item['base']}`: {item['kind']}" for item in news if not item["can_bump"]]
    report = "\n".join(_findings(veneer, "bump", release, *flags) for release in releases)
    BUMP.mkdir(parents=True, exist_ok=True)
    REPORT.write_text(report)
    RELEASES.write_text(json.dumps(releases))
    subprocess.run(["git", "add", "--all"], check=True)
    subprocess.run(["git", "diff", "--cached", "--binary", f"--output={PATCH}"], check=True)
    _tell("GITHUB_STEP_SUMMARY", "\n".join([*waiting, "", report or "There is nothing to bump."]))
    _tell("GITHUB_OUTPUT", f"releases={json.dumps(releases)}")


def test(release: str, *command: str) -> None:
    subprocess.run([*APPLY, "--index"], check=True)
    last: deque[str] = deque(maxlen=LOG_LINES)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as tests:
        for line in tests.stdout or ():
            print(line, end="", flush=True)
            last.append(line.rstrip()[:LOG_WIDTH])
    TESTED.mkdir(parents=True, exist_ok=True)
    (TESTED / f"{release}.{'failed' if tests.returncode else 'passed'}").write_text("\n".join(last))
    sys.exit(tests.returncode)


def propose() -> None:
    # To the index alone: this job can push, so nothing that it runs may come from another job.
    subprocess.run([*APPLY, "--cached"], check=True)
    # Pinning can build a dependency, and so run its code. A workflow that it wrote would get the secrets.
    if subprocess.run(["git", "diff", "--cached", "--quiet", "--", ".github"]).returncode:
        sys.exit("The bump changed files in .github, which it has no reason to. Nothing was pushed.")
    releases = json.loads(RELEASES.read_text())
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    body = "\n\n".join([f"From [this run]({run}).", *map(_outcome, releases), REPORT.read_text()])
    if len(body) > LONGEST_BODY:
        kept = body[:LONGEST_BODY].rpartition("\n")[0]
        body = f"**The report is cut short.** The run's summary has all of it.\n\n{kept}"
    command = [Path(__file__).with_name("propose.sh"), "--yield", BRANCH, f"Follow vLLM {', '.join(releases)}"]
    subprocess.run([*map(str, command)], input=body, text=True, check=True)


def warn(veneer: str, overlay: str, checkout: str) -> None:
    """Fails on a break. Findings to review are too common on a moving branch to be worth an alarm."""
    drift = (veneer, "drift", overlay, "--to", checkout, "--format")
    _tell("GITHUB_STEP_SUMMARY", _findings(*drift, "markdown"))
    annotations = _findings(*drift, "github")
    print(annotations)
    sys.exit(1 if re.search("^::error ", annotations, re.M) else 0)


def _findings(*command: str) -> str:
    """What veneer prints. Status 1 with a result is a finding; without one it is a refusal."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"`veneer {' '.join(command[1:3])}` failed with status {done.returncode}.")
    return done.stdout


def _outcome(release: str) -> str:
    """The log is whatever the new release's code printed, so it stays inside a fence that it cannot close."""
    for outcome in ("failed", "passed"):
        if (file := TESTED / f"{release}.{outcome}").is_file():
            log = file.read_text(errors="replace")[-LOG_LINES * LOG_WIDTH :].replace("`", "'")
            details = f"<details><summary>The log's end</summary>\n\n```\n{log}\n```\n\n</details>"
            return f"The CPU tests on vLLM {release} **{outcome}**.\n\n{details}"
    return f"The CPU tests on vLLM {release} **did not finish**."


def _tell(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a") as file:
        print(text, file=file)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["bump", veneer, *flags]:
            bump(veneer, *flags)
        case ["test", release, *command] if command:
            test(release, *command)
        case ["propose"]:
            propose()
        case ["warn", veneer, overlay, checkout]:
            warn(veneer, overlay, checkout)
        case _:
            sys.exit(__doc__)
