import re


def commands(page):
    """The ```sh blocks of a Markdown page."""
    return re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.M | re.S)
