"""Training on folders of scans, as people save them."""

import imagecodecs
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

from icml25 import InputError
from icml25.errors import DataWarning
from icml25.papers.fuse_unet import Segmenter, folders, scans, train_segmenter
from icml25.papers.fuse_unet.segmenter import Design

TINY = {"steps": 1, "width": 2, "device": "cpu"}


def blocks(count, shape=(20, 27)):
    """Noisy images of a bright block, and their masks of 0 and 255."""
    rng, masks = np.random.default_rng(0), np.zeros((count, *shape), np.uint8)
    for mask in masks:
        mask[tuple(slice(c, c + 9) for c in rng.integers(np.subtract(shape, 8)))] = 255
    return (masks // 2 + rng.integers(60, size=masks.shape)).astype(np.uint8), masks


@pytest.fixture
def pictures(tmp_path):
    for kind, arrays in zip(("images", "masks"), blocks(4), strict=True):
        (tmp_path / kind).mkdir()
        for name, array in zip("abcd", arrays, strict=True):
            Image.fromarray(array).save(tmp_path / kind / f"{name}.png")
    return tmp_path / "images", tmp_path / "masks"


@pytest.fixture(scope="module")
def trained():
    subjects = np.repeat(list("pqrst"), 2)
    return train_segmenter(*blocks(10), subjects=subjects, steps=60, width=4, rate=0.03)


def test_it_learns_and_holds_out_a_whole_subject(trained):
    images, masks = blocks(10)
    assert trained.labels == (0, 255)
    assert (len(trained.scores), trained.scores["subject"].nunique()) == (2, 1)
    for scan, dice in trained.scores[["scan", "dice"]].to_numpy():
        ours, theirs = trained.predict(images[int(scan)]) == 255, masks[int(scan)] == 255
        assert dice == pytest.approx(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
        assert dice > 0.8


def test_held_out_scans_do_not_reach_the_weights():
    images, masks = blocks(4)
    first = train_segmenter(images, masks, **TINY | {"steps": 3})
    images[int(first.scores["scan"][0])] **= 2
    with torch.no_grad():
        second = train_segmenter(images, masks, **TINY | {"steps": 3})
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict())


def test_a_transformer_saved_without_second_convolutions_computes_as_it_did(tmp_path):
    design = Design("transformer", "fuse", 4, (32, 32), 2, 1, [0, 1, 2])
    released = Segmenter(design, seed=3)
    for level in list(released.network.encoder)[1:]:
        del level.embed[2]
    released.save(tmp_path / "old")
    x = torch.randn(2, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    assert torch.equal(Segmenter.load(tmp_path / "old", "cpu").network(x), released.network(x))


def test_saving_and_loading(trained, tmp_path):
    path, image = tmp_path / "model.safetensors", blocks(1, (40, 33))[0][0]
    trained.save(path)
    np.testing.assert_array_equal(Segmenter.load(path).predict(image), trained.predict(image))
    save_file(load_file(path), tmp_path / "new", {"kind": "Segmenter", "format": "2"})
    save_file(load_file(path), tmp_path / "other")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    for name, message in {"new": "format 2", "other": "not hold", "cut": "damaged"}.items():
        with pytest.raises(InputError, match=message):
            Segmenter.load(tmp_path / name)


def test_names_and_formats_as_people_save_them(pictures):
    images, masks = pictures
    expected, *_ = folders.load(folders.pair(images, masks))
    (images / "a.png").rename(images / "A.PNG")
    (masks / "b.png").rename(masks / "b_mask.png")
    for litter in ("._a.png", ".DS_Store", "Thumbs.db"):
        (images / litter).write_bytes(b"\0")
    Image.open(masks / "a.png").convert("1").save(masks / "a.png")
    Image.open(masks / "c.png").convert("RGBA").save(masks / "c.png")
    Image.fromarray(blocks(4)[0][2].astype(np.uint16) * 200).save(images / "c.tif")
    (images / "c.png").unlink()
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn me clockwise"
    Image.open(images / "d.png").rotate(90, expand=True).save(images / "d.png", exif=exif)
    found, labels, _ = folders.load(folders.pair(images, masks))
    assert labels.tolist() == [0, 255]
    for new, old in zip(found, expected, strict=True):
        torch.testing.assert_close(new.image, old.image)
        np.testing.assert_array_equal(new.mask, old.mask)


def test_palettes_hold_labels_and_pages_are_slices(tmp_path):
    labels = blocks(5)[1] // 255
    pages = [Image.fromarray(page) for page in labels]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_array_equal(scans.read(tmp_path / "stack.tif", "").values, labels)
    pages[0].putpalette([0, 0, 0, 200, 30, 30])
    pages[0].save(tmp_path / "red.png")
    np.testing.assert_array_equal(scans.read(tmp_path / "red.png", "", mask=True).values, labels[0])
    assert scans.read(tmp_path / "red.png", "").values.shape == (20, 27, 3)


@pytest.mark.parametrize("patch", [None, (16, 16)])
def test_nifti_is_turned_to_one_orientation_and_back(tmp_path, patch):
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    image, mask = (nibabel.Nifti1Image(x[0], np.eye(4)) for x in blocks(1, (12, 17, 20)))
    paths = [tmp_path / name for name in ("image.nii.gz", "turned.nii", "mask.nii.gz")]
    for volume, path in zip((image, image.as_reoriented(turn), mask), paths, strict=True):
        nibabel.save(volume, path)
    segmenter = train_segmenter([paths[1]], [paths[2]], held_out=0, patch=patch, **TINY)
    assert segmenter.scores.empty
    np.testing.assert_array_equal(scans.read(paths[1], "").values, image.dataobj)
    stored = nibabel.load(paths[1]).get_fdata()
    np.testing.assert_array_equal(scans.read(paths[1], "").as_stored(image.get_fdata()), stored)
    assert segmenter.predict(paths[1]).shape == stored.shape != image.shape
    nibabel.save(nibabel.Nifti1Image(mask.get_fdata(), np.diag([-1, 1, 1, 1])), paths[2])
    with pytest.raises(InputError, match="different places"):
        train_segmenter([paths[0]], [paths[2]], held_out=0, **TINY)


def test_a_table_of_subjects(pictures, tmp_path):
    table = tmp_path / "who.csv"
    table.write_text("Our scans\nSubject;SCAN\nAnn;a.png\nBo;B\n ann ;c\nBo;d\n", "utf-16")
    scores = train_segmenter(*pictures, subjects=table, **TINY).scores
    assert scores["scan"].tolist() in (["a", "c"], ["b", "d"])
    for scan, subject, message in [
        ("abc", [1, 1, 2], "no row for d"),
        ("abcd", [1, 1, 2, None], "blank"),
        ("abcda", [1, 1, 2, 2, 3], "another subject"),
        ("abcd", [1, 1, 1, 1], "only one subject"),
    ]:
        frame = pd.DataFrame({"scan": list(scan), "subject": subject})
        with pytest.raises(InputError, match=message):
            train_segmenter(*pictures, subjects=frame, **TINY)


def test_spellings_that_an_editor_makes_are_one_subject():
    people = ["Jo O'Neil-Li", "Jo\xa0O’Neil–Li", "007", "7", "70", "0"]
    table = {"scan": ["1", "2", "3", "4", "5", "6"], "subject": people}
    found = folders.subjects_of([f"00{i}" for i in range(1, 7)], table)
    assert found == [people[0], people[0], "007", "007", "70", "0"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("masks/d.png", None, "no mask for d.png"),
        ("images/d.png", None, "no image for d.png"),
        ("images/d.npy", b"", "both d.npy and d.png"),
        ("images/d.png", b"text", "d.png cannot be read"),
        ("masks/d.png", np.zeros((27, 20)), r"its mask \(27, 20\)"),
        ("masks/d.png", np.arange(540).reshape(20, 27) // 3, "smoothed"),
    ],
)
def test_a_faulty_folder_is_refused(pictures, tmp_path, name, content, message):
    if content is None:
        (tmp_path / name).unlink()
    elif isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        Image.fromarray(content.astype(np.uint8)).save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        train_segmenter(*pictures, **TINY)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.npy", "a.tif", "a.jpg", "a.dcm"])
@pytest.mark.parametrize("content", [b"", b"not a scan" * 50])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        scans.read(tmp_path / name, "")


IMAGES, MASKS = blocks(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": [IMAGES[0], np.dstack(IMAGES)]}, "2D with 2 channel"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"images": IMAGES[:1]}, "1 images, but 2 masks"),
        ({"images": [np.broadcast_to(0, (10**7, 10**7))] * 2}, "GB of memory"),
        ({"images": IMAGES[..., None], "masks": MASKS[..., None]}, "looks like channels"),
        ({"masks": MASKS / 510}, "holds 0.5"),
        ({"masks": MASKS * 0}, "only the label 0"),
        ({"patch": (16, 24)}, "multiples of 16"),
        ({"patch": (16, 16, 16)}, "patch must list 2"),
        ({"held_out": 1}, "held_out"),
        ({"decoder": "ode"}, "Unknown decoder"),
        ({"device": "gpu"}, "Unknown device"),
    ],
)
def test_faulty_arguments_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        train_segmenter(**{"images": IMAGES, "masks": MASKS} | TINY | change)


def test_predict_refuses_other_channels(trained):
    for shape in [(20, 27, 3), (2, 20, 27)]:
        with pytest.raises(InputError, match="last"):
            trained.predict(np.zeros(shape))


def loaded(images, masks):
    return folders.load(folders.pair(images, masks))


@pytest.mark.filterwarnings("error")
def test_black_and_white_masks_have_two_labels_however_they_were_saved():
    smoothed = MASKS.astype(np.float16)
    smoothed[:, 0, :2] = np.where(MASKS[:, 0, :2], 223, [28, np.nan])
    smoothed[tuple(np.argwhere(MASKS)[0])] = 201
    for masks in (smoothed, [MASKS[0], MASKS[1] > 0]):
        examples, labels, _ = loaded(IMAGES, masks)
        assert len(labels) == 2
        np.testing.assert_array_equal([example.mask for example in examples], MASKS > 0)


def test_shades_that_fill_areas_are_labels_and_thin_ones_among_them_are_doubted():
    masks = MASKS.copy()
    masks[0, :3, :3], masks[1, :3, :3] = 29, 76
    assert loaded(IMAGES, masks)[1].tolist() == [0, 29, 76, 255]
    masks[0, 5, 0] = 200
    with pytest.warns(DataWarning, match="fills no area"):
        loaded(IMAGES, masks)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["tif", "png"])
def test_every_orientation_is_followed(tmp_path, kind, orientation):
    picture, path = Image.fromarray(IMAGES[0]), tmp_path / f"a.{kind}"
    picture.getexif()[0x0112] = orientation
    if kind == "tif":
        tifffile.imwrite(path, IMAGES[0], extratags=[(274, "H", 1, orientation)], compression="lzw")
    else:
        picture.save(path, exif=picture.getexif())
    np.testing.assert_array_equal(scans.read(path, "").values, ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("channels", [3, 4])
def test_every_bit_and_channel_is_kept(tmp_path, channels):
    image = np.random.default_rng(0).integers(4096, size=(9, 11, channels), dtype=np.uint16)
    first = np.moveaxis(image, -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb")
    tifffile.imwrite(tmp_path / "b.tif", first, photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "c.tif", first, imagej=True, metadata={"axes": "CYX"})
    (tmp_path / "d.png").write_bytes(imagecodecs.png_encode(image))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(scans.read(path, "").values, image, path.name)


def test_a_boolean_tiff_and_one_written_page_by_page(tmp_path):
    for mask in MASKS:
        tifffile.imwrite(tmp_path / "a.tif", mask > 0, append=True)
    np.testing.assert_array_equal(scans.read(tmp_path / "a.tif", "", mask=True).values, MASKS > 0)


@pytest.mark.parametrize("kind", ["png", "gif", "tif", "bmp", "rgb.png"])
def test_masks_in_colour_agree_whatever_their_palettes(tmp_path, kind):
    colours, classes = np.uint8([[0, 0, 0], [0, 0, 90], [200, 0, 0]]), MASKS // 255 * 2
    classes[0, :2] = 1
    paths = [tmp_path / f"{i}.{kind}" for i in range(2)]
    for path, mask in zip(paths, classes, strict=True):
        picture = Image.fromarray(colours[mask])
        (picture if kind == "rgb.png" else picture.quantize()).save(path)
    examples, _, found = loaded(IMAGES, paths)
    np.testing.assert_array_equal(found, colours)
    np.testing.assert_array_equal([example.mask for example in examples], classes)


def test_a_palette_s_indices_are_labels_unless_their_colours_disagree(tmp_path):
    def saved(name, colour):
        picture = Image.fromarray(MASKS[0] // 255 * 5)
        picture.putpalette([0, 0, 0] + [9, 9, 9] * 4 + colour)
        picture.save(tmp_path / name)
        return tmp_path / name

    red, green = saved("red.png", [200, 0, 0]), saved("green.png", [0, 200, 0])
    assert loaded(IMAGES, [red, red])[1].tolist() == [0, 5]
    with pytest.raises(InputError, match="one palette"):
        loaded(IMAGES, [red, green])


def test_a_folder_may_mix_grey_colour_and_transparent_pictures(pictures, trained):
    expected = trained.predict(pictures[0] / "a.png")
    Image.open(pictures[0] / "a.png").convert("RGB").save(pictures[0] / "a.png")
    Image.fromarray(np.dstack([IMAGES[0]] * 4)).save(pictures[0] / "b.png")
    assert {len(example.image) for example in loaded(*pictures)[0]} == {3}
    np.testing.assert_array_equal(trained.predict(pictures[0] / "a.png"), expected)


def test_nnunet_s_files_are_the_channels_of_one_scan(pictures):
    for path in list(pictures[0].iterdir()):
        ImageOps.invert(Image.open(path)).save(path.with_stem(f"{path.stem}_0001"))
        path.rename(path.with_stem(f"{path.stem}_0000"))
    first = loaded(*pictures)[0][0]
    assert first.name == "a" and first.image[0][first.mask > 0].mean() > 1
    torch.testing.assert_close(first.image[1], -first.image[0])
    segmenter = train_segmenter(*pictures, **TINY)
    assert segmenter.predict(sorted(pictures[0].glob("a_*"))).shape == (20, 27)


def test_a_flat_nifti_is_turned_and_resampled_and_its_mask_comes_back_as_stored(trained, tmp_path):
    coarse = Segmenter(trained._design._replace(spacing=(1, 1)))
    coarse.network, path = trained.network, tmp_path / "fine.nii"
    image, mask = (x[0].repeat(3, axis=1)[::-1].T for x in (IMAGES, MASKS))
    affine = np.array([[0, -1, 0, 0], [1 / 3, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(image, affine), path)
    np.testing.assert_array_equal(scans.read(path, "").values[:, ::3], IMAGES[0])
    expected = trained.predict(IMAGES[0]).repeat(3, axis=1)[::-1].T
    np.testing.assert_array_equal(coarse.predict(path), expected)
    nibabel.save(nibabel.Nifti1Image(mask, affine), tmp_path / "mask.nii")
    fitted = train_segmenter([path], [tmp_path / "mask.nii"], held_out=0, **TINY)
    assert fitted._design.spacing == pytest.approx((1, 1 / 3))


def test_a_wild_pixel_and_a_gap_change_little(trained):
    image = IMAGES[0].astype(float)
    image[0, 0], image[-1, -3:] = 1e9, np.nan
    assert np.mean(trained.predict(image[None]) == trained.predict(IMAGES[0])) > 0.97


def jpeg_masks(folder, masks, quality):
    for i, mask in enumerate(masks):
        Image.fromarray(np.uint8(mask)).save(folder / f"{i}.jpg", quality=quality)
    pairs = {str(i): (np.eye(*m.shape[:2]), folder / f"{i}.jpg") for i, m in enumerate(masks)}
    return folders.load(pairs)


@pytest.mark.parametrize("quality", [60, 95])
@pytest.mark.parametrize(
    "shades", [[0, 255, 255], [0, 128, 255], [(0, 0, 0), (200, 0, 0), (40, 255, 40)]]
)
def test_jpeg_masks_get_their_labels_back(tmp_path, shades, quality):
    y, x = np.indices((64, 80))
    truths = [
        (np.hypot(y - c, x - 20) < 15) + 2 * (np.hypot(y - 30, x - 58) < c - 20) for c in (20, 37)
    ]
    examples, found, _ = jpeg_masks(tmp_path, [np.array(shades)[t] for t in truths], quality)
    assert len(found) == len(set(shades))
    for example, truth in zip(examples, truths, strict=True):
        assert np.mean(example.mask == truth.clip(max=len(found) - 1)) > 0.99


def test_thin_marks_survive_jpeg_and_small_numbers_do_not(tmp_path):
    examples, found, _ = jpeg_masks(tmp_path, [255 * np.eye(40)], 75)
    assert found.tolist() == [0, 255] and (examples[0].mask == np.eye(40)).all()
    with pytest.raises(InputError, match="again as PNG"):
        jpeg_masks(tmp_path, [np.tri(40)], 75)
