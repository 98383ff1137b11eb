"""The headings that several kinds of table share, as `column_key` spells them."""

SAMPLE_KEYS = ("samplename", "sample", "sampleid", "samplefile", "samplefilename")
MARKER_KEYS = ("marker", "locus", "markername")
DONOR_KEYS = ("donor", "donorid", "person", "reference", "refname", "individual")
PERSON_KEYS = (*DONOR_KEYS, *SAMPLE_KEYS, "id", "name")
