"""The detector's categories, and the mapping from data set labels to them."""

# Each group has its own box regressor, because instances of different groups can share a centre:
# a drawer and its handle, or a refrigerator and its door.
CATEGORY_GROUPS: dict[str, tuple[str, ...]] = {
    "parts": (
        "handle", "knob", "control panel", "light switch", "outlet", "tap", "ceiling light",
        "remote", "power strip", "thermostat", "card reader", "door button",
    ),
    "fittings": (
        "cabinet door", "door", "refrigerator door", "window", "lamp", "radiator", "dishwasher",
        "range hood",
    ),
    "appliances": (
        "microwave", "oven", "toaster", "sink", "refrigerator", "toilet", "television", "laptop",
        "kettle", "coffee machine", "washing machine", "printer", "bin",
    ),
    "furniture": ("chair", "sofa", "bed", "table", "shelf", "plant"),
}  # fmt: skip
CATEGORIES = tuple(name for names in CATEGORY_GROUPS.values() for name in names)

LABEL_ALIASES: dict[str, tuple[str, ...]] = {
    "air condition switch": ("control panel", "thermostat"),
    "appliance knob": ("knob",),
    "bookcase": ("shelf",),
    "coffeetable": ("table",),
    "couch": ("sofa",),
    "diningtable": ("table",),
    "faucet": ("tap",),
    "heater": ("radiator",),
    "potted plant": ("plant",),
    "pottedplant": ("plant",),
    "tv": ("television",),
    "tvmonitor": ("television",),
    "wall light": ("lamp",),
    "wastecontainer": ("bin",),
}
# A box with one of these labels is an ignore region for the listed categories.
AMBIGUOUS_LABELS: dict[str, tuple[str, ...]] = {"other wall plate": ("light switch", "outlet")}


def resolve_label(label: str) -> tuple[str, ...]:
    """Return the categories that a data set's `label` denotes, which may be none."""
    return tuple(name for name in LABEL_ALIASES.get(label, (label,)) if name in CATEGORIES)
