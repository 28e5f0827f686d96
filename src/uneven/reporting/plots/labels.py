"""Formatting of user-supplied text in figures."""


def format_plot_label(name: object, max_length: int = 40) -> str:
    """Return `name` truncated to `max_length` characters, with "$" escaped to disable mathtext."""
    text = str(name)
    return (text if len(text) <= max_length else text[: max_length - 1] + "…").replace("$", r"\$")
