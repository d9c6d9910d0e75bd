"""Faults in files of boxes."""

from tests.io.faults.examples import labels
from tests.io.remedies import Fault

HERE, THERE = [10, 10, 40, 40], [100, 100, 40, 40]
BOXES = "id,label,x,y,w,h\na,Edema,10,10,40,40\nb,Mass,100,100,40,40\n"
FOUND = "id,label,x,y,w,h,score\na,Edema,10,10,40,40,.9\nb,Mass,100,100,40,40,.8\n"
FRACTIONS = "id,label,x1,y1,x2,y2,score\na,Edema,.05,.05,.25,.25,.9\nb,Mass,.5,.5,.7,.7,.8\n"
VOC = """<annotation><object><name>Edema</name><bndbox>
<xmin>{}</xmin><ymin>10</ymin><xmax>50</xmax><ymax>50</ymax></bndbox></object></annotation>"""


def coco(*names, files=("a.png", "b.png")):
    return {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(files, 1)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
        "annotations": results(0, 1),
    }


def results(*classes, **fields):
    boxes = zip((1, 2), classes, (HERE, THERE), strict=True)
    return [{"image_id": i, "category_id": c, "bbox": box, **fields} for i, c, box in boxes]


def boxes(kind, truth, found, *remedies, flags="", **others):
    fault = labels(kind, truth, found, *remedies, **others)
    return fault._replace(command=f"detect t.csv m.csv --protocol voc {flags}")


DETECTION = [
    boxes(
        "two_columns",
        "id,label,class name,x,y,w,h\na,Mass,Edema,10,10,40,40\nb,Edema,Mass,10,10,40,40\n",
        "id,label,x,y,w,h,score\na,Mass,10,10,40,40,.9\nb,Edema,10,10,40,40,.8\n",
        ("--column label=label", 1),
        ("--column 'label=class name'", 0),
    ),
    boxes(
        "shifted_classes",
        coco("Edema", "Mass"),
        results(1, 2, score=0.5),
        ("--class-offset m.csv=-1", 1),
        ("--rename 2=<Edema>", 0),
    ),
    boxes(
        "shifted_classes",
        coco("Edema", "Mass", "Hernia"),
        results(1, 2, score=0.5),
        ("--class-offset m.csv=-1", 1),
        ("--class-offset m.csv=0", 0),
    ),
    boxes(
        "unnamed_class", coco("Edema", "Mass"), results(7, 1, score=0.5), ("--rename 7=<Edema>", 1)
    ),
    boxes(  # a shift would name both ids, and put each box on the other class
        "unnamed_class",
        coco("Edema", "Mass"),
        results(2, 1, score=0.5),
        ("--rename 2=<Edema>", 1),
    ),
    boxes(
        "two_image_ids",
        coco("Edema", "Mass", files=("2.png", "1.png")),
        results(0, 1, score=0.5),
        ("--column id=image_id", 1),
        ("--column id=file_name", 0),
    ),
    boxes(
        "two_spellings",
        BOXES.replace("Mass", "Oedema"),
        FOUND.replace("Mass", "Edema"),
        ("--rename Edema=Oedema", 1),
        ("--rename Edema=Edema", 0.5),
    ),
    boxes(
        "two_boxes",
        BOXES,
        "id,label,score,x,y,w,h,pred_x,pred_y,pred_w,pred_h\na,Edema,.9,10,10,40,40,70,70,9,9\nb,Mass,.9,100,100,40,40,100,100,40,40\n",
        ("--column x=pred_x --column y=pred_y --column width=pred_w --column height=pred_h", 0.5),
    ),
    boxes(
        "two_columns",
        BOXES,
        FOUND.replace("score", "score,conf").replace(".9", ".9,.1").replace(".8", ".8,.2"),
        ("--column score=conf", 1),
    ),
    boxes(
        "two_boxes",
        BOXES,
        "id,label,score,x,y,w,h,pred_box\na,Edema,.9,10,10,40,40,70 70 9 9\n"
        "b,Mass,.8,0,0,1,1,0 0 1 1\n",
        ("--column box=pred_box", 0),
        ("--column x=x --column y=y --column width=w --column height=h", 0.5),
        flags="--box-format xywh",
    ),
    boxes(
        "no_box_columns",
        BOXES,
        "id,label,score,across,y,w,h\na,Edema,.9,10,10,40,40\n",
        ("--column x=<across>", 0.5),
        flags="--box-format xywh",
    ),
    boxes(
        "box_format",
        BOXES,
        "id,label,score,bbox\na,Edema,.9,10 10 40 40\n",
        ("--box-format m.csv=xywh", 0.5),
        ("--box-format m.csv=cxcywh", 0),
    ),
    boxes(
        "bad_box", BOXES, FOUND.replace("x,y,w,h", "x1,y1,x2,y2"), ("--box-format m.csv=xywh", 1)
    ),
    boxes("bad_box", BOXES, FOUND, ("--box-units pixels", 1), flags="--box-units fractions"),
    boxes(
        "bad_record",
        coco("Edema", "Mass"),
        results(0, 1, score="high"),
        ({"m.csv": results(0, 1, score=0.5)}, 1),
    ),
    boxes(
        "no_scores",
        BOXES,
        FOUND.replace("score", "sure").replace(",.", ","),
        ("--column score=<sure>", 1),
    ),
    boxes(
        "no_column",
        BOXES.replace("Edema", "Wire").replace("Mass", "Clip"),
        FOUND.replace("label", "what").replace("Edema", "Wire").replace("Mass", "Clip"),
        ("--column label=<what>", 1),
    ),
    boxes(
        "no_shared_label",
        "id,label,x,y,w,h\na,Tube,10,10,40,40\n",
        "id,label,x,y,w,h,score\na,ETT,10,10,40,40,.9\n",
        ("--rename ETT=Tube", 1),
        ("--rename ETT=ETT", 0),
    ),
    boxes(
        "two_columns",
        "id,what,x,y,w,h\n" + "".join(f"{i},Wire,0,0,9,9\n{i},Clip,20,0,9,9\n" for i in "ab"),
        "id,what,x,y,w,h,score\n"
        + "".join(f"{i},Clip,0,0,9,9,1\n{i},Wire,20,0,9,9,1\n" for i in "ab"),
        ("--column label=what", 0),
        ("--labels Finding", 1),
    ),
    boxes(
        "bad_xml",
        VOC.format("ten"),
        "id,label,x,y,w,h,score\nt,Edema,10,10,40,40,.9\n",
        ({"t.csv": VOC.format(10)}, 1),
    ),
    Fault(
        "two_class_lists",
        "detect t.csv m --protocol voc --image-size 200",
        {
            "t.csv": BOXES,
            "m/a.txt": "0 .15 .15 .2 .2 .9",
            "m/classes.txt": "Edema\nMass",
            "m/data.yaml": "names: [Mass, Edema]",
        },
        [("--class-names m=m/classes.txt", 0.5), ("--class-names m=m/data.yaml", 0)],
    ),
    Fault(
        "box_format",
        "detect t.csv m --protocol voc --image-size 200",
        {
            "t.csv": BOXES,
            "m/a.txt": "0 .9 .15 .15 .2 .2",
            "m/b.txt": "1 .8 .6 .6 .2 .2",
            "m/classes.txt": "Edema\nMass",
        },
        [
            ("--box-format m=cxcywh --column score=2", 1),
            ("--box-format m=cxcywh --column score=6", 0),
        ],
    ),
    boxes(
        "target_is_class",
        BOXES.replace("label", "target").replace("Edema", "0").replace("Mass", "1"),
        FOUND.replace("Edema", "0").replace("Mass", "1"),
        ("--column label=target", 1),
    ),
    boxes(
        "no_image_size",
        BOXES,
        FRACTIONS,
        ("--image-size <200,200>", 1),
        ("--image-size <s.csv>", 0.5),
        s="id,height,width\na,200,200\nb,900,900\n",
    ),
    boxes(
        "two_image_sizes",
        "id,x,y,w,h,img_h,img_w\na,10,10,40,40,200,200\n",
        "id,x,y,w,h,img_h,img_w,score\na,5,5,20,20,100,100,1\n",
        ({"m.csv": "id,x1,y1,x2,y2,score\na,.05,.05,.25,.25,1\n"}, 1),
    ),
    boxes(
        "no_truth",
        BOXES,
        FOUND + "c,Edema,1,1,9,9,.95\n",
        ("--images <s.csv>", 0.75),
        ("--common-ids", 1),
        s="c\n",
    ),
    boxes(
        "no_prediction",
        "id,x,y,w,h\na,10,10,40,40\nb,10,10,40,40\n",
        "patientId,PredictionString\na,.9 10 10 40 40\n",
        ("--missing-predictions empty", [0.5, 1]),
        ("--missing-predictions drop --common-ids", [1, 1]),
        flags="n.csv",
        n="patientId,PredictionString\na,.9 10 10 40 40\nb,.9 10 10 40 40\n",
    ),
    Fault(
        "box_line",
        "detect t.csv m --protocol voc",
        {"t.csv": BOXES, "m/a.txt": "Edema .9 10 10 50 10 50 50 10 50\n"},
        [({"m/a.txt": "Edema .9 10 10 50 50\n"}, 0.5)],
    ),
]
