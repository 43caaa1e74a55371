import steadyframe as sf


def copy(source, output, kind="picture", **options):
    """Read a clip and write it again, with no model to probe and no filter."""
    return sf.deflicker(None, source, output, smooth=0, kind=kind, **options)
