"""`genokern devices`."""

import genokern


def list_devices() -> None:
    """List this machine's devices, with the reason for each that is not usable."""
    print("device\tusable\tdetail")
    for status in genokern.devices():
        print(status.name, "yes" if status.usable else "no", status.detail, sep="\t")
