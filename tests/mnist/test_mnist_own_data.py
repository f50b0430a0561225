import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from mnist_core import DataError
from mnist_core.data import Data, Split, load_data
from mnist_core.image_folder import read_image
from mnist_core.soft_labels import read_soft_labels

PAIR = Split(torch.zeros(2, 1, 28, 28), torch.tensor([0, 1]))
UNNAMED = Data(PAIR, PAIR, ("cat", "dog"))
NAMED = Data(PAIR, PAIR, ("cat", "dog"), files=("cat/a.png", "dog/b.png"))


def test_a_fifth_of_each_class_is_kept_for_testing(image_folder):
    (image_folder / "low" / "._0.png").write_text("litter")
    (image_folder / "low" / "notes.txt").write_text("litter")
    data = load_data(image_folder)
    assert data.class_names == ("high $_$", "low", "middle")
    assert data.train.images.shape == (24, 1, 28, 28)
    assert data.test.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert torch.cdist(data.train.images.flatten(1), data.test.images.flatten(1)).min() > 0.5


def test_a_given_split_keeps_its_labels_when_the_test_set_lacks_a_class(image_folder, tmp_path):
    folder = tmp_path / "split"
    shutil.copytree(image_folder, folder / "train")
    with pytest.raises(DataError, match="no test/"):
        load_data(folder)
    shutil.copytree(image_folder / "middle", folder / "test" / "middle")
    assert load_data(folder).test.labels.tolist() == 10 * [2]
    (folder / "test" / "middle").rename(folder / "test" / "centre")
    with pytest.raises(DataError, match="centre has no match"):
        load_data(folder)


def test_a_cut_image_is_named(image_folder):
    path = image_folder / "low" / "0.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match=r"0\.png.*Replace or remove"):
        load_data(image_folder)


def test_transparent_and_16_bit_images_keep_their_strokes(tmp_path):
    stroke = np.eye(28, dtype=np.uint8)
    Image.fromarray(np.dstack([0 * stroke, 255 * stroke])).save(tmp_path / "clear.png")
    Image.fromarray(stroke.astype(np.uint16) * 32768 + 256).save(tmp_path / "deep.png")
    assert read_image(tmp_path / "clear.png")[0, :2].tolist() == [0, 128]
    assert read_image(tmp_path / "deep.png")[0, :2].tolist() == [129, 1]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (UNNAMED, "0.75,0.25\n0,1\n"),
        (UNNAMED, "\ufeffdog, cat\r\n0.25,0.75\r\n\r\n1,0\r\n"),
        (UNNAMED, ",cat,dog\n1,0,1\n0,7.5e-1,.25"),
        (NAMED, "cat,image,dog,note\n0,dog/b.png,1,sure\n0.75,cat/a.png,0.25,\n"),
        (NAMED, "image,dog,cat\ndog\\b.png,1,0\ncat/test.png,1,0\n./cat/a.png,0.25,0.75\n"),
    ],
)
def test_rows_and_columns_find_their_images_and_classes(tmp_path, data, text):
    (tmp_path / "soft.csv").write_bytes(text.encode())
    probabilities = read_soft_labels(tmp_path / "soft.csv", data).exp()
    torch.testing.assert_close(probabilities, torch.tensor([[0.75, 0.25], [0, 1]]))


@pytest.mark.parametrize(
    ("data", "text", "message"),
    [
        (UNNAMED, "", "is empty"),
        (UNNAMED, "1,0\n", "a row for each of the 2"),
        (UNNAMED, "1,0\n0,5;0,5\n", "Line 2 .* is not 2 numbers"),
        (UNNAMED, "1,0\n3,-2\n", "image 1 .* apply a softmax"),
        (UNNAMED, "1,0\nnan,1\n", "not probabilities"),
        (NAMED, "1,0\n0,1\n", "header image,cat,dog"),
        (NAMED, "image,cat,dog\ncat/a.png,1,0\n", "such as dog/b.png"),
        (NAMED, "image,cat,dog\ncat/a.png,1,0\ncat/a.png,0,1\n", "Line 3 .* repeats"),
    ],
)
def test_bad_soft_labels_give_the_remedy(tmp_path, data, text, message):
    (tmp_path / "soft.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_soft_labels(tmp_path / "soft.csv", data)


def test_at_alpha_zero_the_student_follows_the_file_and_not_the_labels(
    results_of, idx_folder, tmp_path
):
    np.save(tmp_path / "wrong.npy", np.eye(10)[(np.arange(40) + 1) % 10])
    options = "--soft-labels", tmp_path / "wrong.npy", "--alpha", 0, "--seeds", 1
    results = results_of("reference", idx_folder, *options)
    assert results["student_distill"][0] < 10 < 50 < results["student_normal"][0]
    assert "gets 0.00% of the training labels" in results["notes"][0]


def test_idx_files_need_no_training_labels(results_of, idx_folder, tmp_path):
    (idx_folder / "train-labels-idx1-ubyte.gz").unlink()
    np.savetxt(tmp_path / "soft.csv", 0.9 * np.eye(10)[np.arange(40) % 10] + 0.01, delimiter=",")
    options = "--soft-labels", tmp_path / "soft.csv", "--seeds", 1
    assert results_of("reference", idx_folder, *options)["student_distill"][0] > 50


def test_loose_images_learn_from_soft_labels_alone(results_of, command, image_folder, tmp_path):
    folder, lines = tmp_path / "loose", ["image,high $_$,low,middle"]
    shutil.copytree(image_folder, folder / "test")
    (folder / "train").mkdir()
    for label, subfolder in enumerate(sorted(image_folder.iterdir())):
        shutil.copy(subfolder / "0.png", folder / "train" / f"{9 - label}.png")
        lines.append(",".join([f"train/{9 - label}.png", *map(str, np.eye(3)[label])]))
    (tmp_path / "soft.csv").write_text("\n".join(lines))
    assert "have no labels" in command("mutual", folder, tmp_path / "out").stderr
    results = results_of("reference", folder, "--soft-labels", tmp_path / "soft.csv", "--seeds", 1)
    assert results["student_distill"] == [100]
    assert "teacher" not in results
