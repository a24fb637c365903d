"""Which logprobs a request gets."""

from collections.abc import Sequence

RAW = "raw_logprobs"
PROCESSED = "processed_logprobs"
REQUEST_MODES = (RAW, PROCESSED)

# Where truncation leaves too few tokens, a GPU fills the list with the lowest ids.
FILLER_IDS = range(4)
FEWEST_IDS_TO_DECIDE = 10


def detect_mode(top_ids: Sequence[int]) -> str | None:
    """The mode that the executor seems to have used, or None if there is too little to go by."""
    if len(top_ids) < FEWEST_IDS_TO_DECIDE:
        return None
    fillers = sum(token_id in FILLER_IDS for token_id in top_ids)
    return PROCESSED if 10 * fillers > len(top_ids) else RAW
