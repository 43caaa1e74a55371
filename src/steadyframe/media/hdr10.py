"""HDR10's static metadata, in the words of the encoders that can write it."""

from steadyframe.media.colour import Colour


def hdr10_parameters(codec: str, colour: Colour) -> dict[str, str]:
    """
    >>> hdr10_parameters("hevc", Colour(light_levels=(1000, 400)))
    {'x265-params': 'max-cll=1000,400'}
    """
    if codec == "hevc":
        key, names, units = "x265-params", ("master-display", "max-cll"), (50_000, 10_000)
    elif codec == "av1":
        key, names, units = "svtav1-params", ("mastering-display", "content-light"), (1, 1)
    else:
        return {}
    parameters = []
    if colour.mastering:
        digits = 0 if codec == "hevc" else 5
        values = [f"{value * units[index >= 8]:.{digits}f}" for index, value in enumerate(colour.mastering)]
        parameters.append(names[0] + "=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if colour.light_levels:
        parameters.append(names[1] + "={},{}".format(*colour.light_levels))
    return {key: ":".join(parameters)} if parameters else {}
