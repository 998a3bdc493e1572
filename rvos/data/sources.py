"""Where each data set comes from. Its owners' terms apply, and most allow research only."""

_DAVIS = "https://data.vision.ee.ethz.ch/csergi/share/davis"
_ACTORS = "https://kgavrilyuk.github.io/actor_action"
_COCO = {"train2014": "https://s3.amazonaws.com/images.cocodataset.org/zips/train2014.zip"}
# RefCOCO's own host is reported offline, so these are the Internet Archive's copies.
_REFER = "https://web.archive.org/web/{}id_/https://bvisionweb1.cs.unc.edu/licheng/referit/data/{}"

# What is open to download, under a pattern for the path that it gives in the data set's folder.
DOWNLOADS = {
    "ref-davis17": {
        "**/Annotations_unsupervised": f"{_DAVIS}/DAVIS-2017-Unsupervised-trainval-480p.zip",
        "**/davis_semantics.json": f"{_DAVIS}/DAVIS-2017_semantics-480p.zip",
        "davis_text_annotations": (
            "https://www.mpi-inf.mpg.de/fileadmin/inf/d2/khoreva/davis_text_annotations.zip"
        ),
    },
    "davis16": {"**/ImageSets/2016": f"{_DAVIS}/DAVIS-2017-trainval-480p.zip"},
    "a2d-sentences": {
        "**/a2d_annotation.txt": f"{_ACTORS}/a2d_annotation.txt",
        "**/a2d_missed_videos.txt": f"{_ACTORS}/a2d_missed_videos.txt",
    },
    "jhmdb-sentences": {"jhmdb_annotation.txt": f"{_ACTORS}/jhmdb_annotation.txt"},
    "refcoco": {"refcoco": _REFER.format(20220413011718, "refcoco.zip")} | _COCO,
    "refcoco+": {"refcoco+": _REFER.format(20220413011656, "refcoco+.zip")} | _COCO,
    "refcocog": {"refcocog": _REFER.format(20220413012904, "refcocog.zip")} | _COCO,
}

BY_HAND = {
    "ref-youtube-vos": """\
Fetch the archives of the metadata (meta_expressions), of valid and, to train, of train from
https://drive.google.com/drive/folders/1J45ubR8Y24wQ6dzKOTkfpd9GS_F9A2kb""",
    "mevis": """\
Fetch the folders valid_u, valid and, to train, train of version 1 through
https://henghuiding.com/MeViS and leave each archive of frames in its split's folder.""",
    "a2d-sentences": """\
Fetch the videos, A2D_main_1_0.tar.bz, through
https://kgavrilyuk.github.io/publication/actor_action/ and a2d_annotation_with_instances.zip from
https://drive.google.com/file/d/14DNamenZsvZnb32NFBNkZCGene5D2oaE/view""",
    "jhmdb-sentences": """\
Fetch Rename_Images.tar.gz and puppet_mask.zip through
https://kgavrilyuk.github.io/publication/actor_action/ and, to score the papers' own frames,
jhmdb_sentences_samples_metadata.json from
https://drive.google.com/drive/folders/1lzn4W9m8wF2cFfu7Zdde4nI215yU2CKb""",
}
