"""Where a model's weights go: each GPU in turn, then main memory, and on request the disk."""

import os
import re

import psutil
import torch

from lrhnb.errors import LrhnbError

#: Caps on one model's weights, such as `0=60GB,1=60GB,cpu=100GB`. The rest stays on the disk.
MAX_MEMORY = "LRHNB_MAX_MEMORY"
#: The share of each GPU that is kept for activations, however many models are loaded.
_HEADROOM = 0.15

Room = dict[int | str, int]


def requested_room() -> Room:
    """The caps in `$LRHNB_MAX_MEMORY`, in bytes, by GPU number or `cpu`."""
    room: Room = {}
    for entry in filter(None, os.environ.get(MAX_MEMORY, "").replace(" ", "").split(",")):
        if not (match := re.fullmatch(r"(cpu|\d+)=(\d+(?:\.\d+)?)([KMG])B", entry)):
            raise LrhnbError(f"{MAX_MEMORY} has '{entry}'. Write it as 0=60GB,1=60GB,cpu=100GB.")
        place = match[1] if match[1] == "cpu" else int(match[1])
        room[place] = round(float(match[2]) * 1000 ** ("KMG".index(match[3]) + 1))
    return room


def room_for_weights(device: torch.device) -> Room:
    """The bytes that weights may take in each place, in the order in which they are filled."""
    room: Room = {}
    if device.type == "cuda":
        for gpu in range(torch.cuda.device_count()) if device.index is None else [device.index]:
            free, total = torch.cuda.mem_get_info(gpu)
            room[gpu] = max(0, int(free - _HEADROOM * total))
    room["cpu"] = psutil.virtual_memory().available
    caps = requested_room()
    return {place: caps.get(place, size) for place, size in room.items()}


def loading_options(device: torch.device) -> dict[str, object]:
    """The arguments with which `from_pretrained` places a model on `device`."""
    if device.type != "cuda" and not (device.type == "cpu" and "cpu" in requested_room()):
        return {"device_map": {"": device}}
    # Blocks run one after another, so a model that fits one GPU gains nothing from a second.
    return {"device_map": "sequential", "max_memory": room_for_weights(device)}
