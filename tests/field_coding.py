"""H.264 with each field in a packet of its own, as camcorders record it. No encoder at hand writes that."""

import re


def field_coded_h264(levels):
    """Flat frames of 16x32 at 25 a second, each two fields of one uncompressed macroblock (H.264, section 7.3)."""
    timing = "0000" + "1" + f"{1:032b}{50:032b}" + "1" + "00" + "0" + "0"
    sequence = f"{77:08b}{0:08b}{30:08b}" + _golomb(0, 0, 2, 1) + "0" + _golomb(0, 0) + "00" + "1" + "0" + "1" + timing
    picture = _golomb(0, 0) + "00" + _golomb(0, 0, 0) + "000" + _golomb(0, 0, 0) + "000"
    units = []
    for number, level in enumerate(levels):
        top = _golomb(0, 7, 0) + "0000" + "10" + _golomb(number % 2) + "00"
        bottom = _golomb(0, 7, 0) + "0000" + "11" + "0"
        units += [_unit(7, sequence), _unit(8, picture), _field(5, top, level), _field(1, bottom, level)]
    return b"".join(units)


def _field(kind, header, level):
    bits = header + _golomb(0, 25)
    return _unit(kind, bits + "0" * (-len(bits) % 8) + f"{level:08b}" * 256 + f"{128:08b}" * 128)


def _unit(kind, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", int(bits, 2).to_bytes(len(bits) // 8))
    return bytes([0, 0, 0, 1, 0x60 | kind]) + payload


def _golomb(*numbers):
    return "".join(f"{number + 1:0{2 * (number + 1).bit_length() - 1}b}" for number in numbers)
