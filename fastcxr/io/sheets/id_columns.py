"""The names under which files keep ids, patients and phrases, best first."""

from fastcxr.data.findings import name_key

IMAGE_COLUMNS = (
    *("image index", "image id", "dicom id", "path", "image", "image path", "image name"),
    *("file name", "file path", "file", "image file", "image filename", "img", "img id"),
    *("img path", "img name", "fname", "sop instance uid"),
)
STUDY_COLUMNS = ("study id", "study", "study instance uid", "accession", "accession number")
PATIENT_COLUMNS = ("patient id", "subject id", "patient", "subject", "pid", "mrn")
ROW_COLUMNS = ("id", "uid", "case id", "case", "sample id", "sample", "report id")
PHRASE_COLUMNS = ("label text", "query", "phrase", "sentence")

# RSNA calls its images patientId.
ID_COLUMNS = (*IMAGE_COLUMNS, *STUDY_COLUMNS, *ROW_COLUMNS, *PATIENT_COLUMNS)

ID_KEYS = frozenset(map(name_key, ID_COLUMNS))
