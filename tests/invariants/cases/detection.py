import fastcxr as fx
from tests.detection.studies import as_boxes, random_study
from tests.invariants.case import Case

N_ROWS = 30
LABELS = ["Edema", "Mass", "Nodule"]
TRUTH, PREDICTED = random_study(7, N_ROWS, LABELS, crowds=0.1)
NORMAL = [
    {"image": image, "label": "No finding", "box": [0, 0, 1, 1], "score": image * 7 % 30 / 30}
    for image in range(N_ROWS)
]


def case(function, phrases=False, **options):
    normal = options.get("protocol") == "vinbigdata"
    labels = LABELS + ["No finding"] * normal

    def copies(records, rows):
        return as_boxes(
            [
                box | {"image": new} | ({"query": box["label"].lower()} if phrases else {})
                for new, old in enumerate(rows)
                for box in records
                if box["image"] == old
            ]
        )

    def score(rows, reverse_labels, n_threads):
        return function(
            copies(TRUTH, rows),
            copies(PREDICTED + NORMAL * normal, rows),
            images=range(len(rows)),
            labels=labels[:: -1 if reverse_labels else 1],
            **options,
            **({} if function is fx.grounding_iou else {"n_threads": n_threads}),
        )

    shown = [str(getattr(value, "name", value)) for value in options.values()]
    return Case("-".join([function.__name__, *shown, *["phrases"] * phrases]), N_ROWS, score)


CASES = [
    *(
        case(fx.mean_average_precision, protocol=protocol)
        for protocol in ("coco", "voc", "voc11", "vinbigdata", "chex")
    ),
    case(
        fx.mean_average_precision,
        protocol=fx.DetectionProtocol.named("coco", area_range=(0, 96**2)),
    ),
    case(fx.mean_average_precision, phrases=True, protocol="chex"),
    case(fx.mean_average_recall),
    case(fx.froc),
    case(fx.froc, average="micro"),
    case(fx.rsna_score),
    case(fx.grounding_iou, phrases=True, image_size=(400, 400)),
]
