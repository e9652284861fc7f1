"""Takes a pretrained image classifier to a .pte that reads a camera's bytes and fits a budget for RAM.

    python examples/classify.py [--max-ram KIB] [--images FOLDER] [--model timm/resnet18.a1_in1k] [-o FILE]

It needs timm. A photo's class is the number that names its folder, or else that starts its name, as in
207/dog.jpg or 207.jpg. Without classes it prints only how often the program agrees with the float model.
Without --images it uses crops of scikit-learn's two sample photographs, which shows the steps but is too
little for a product: use a few hundred pictures like those that the device will see.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

import neutrond

MOST_CALIBRATION_PHOTOS, CROPS = 128, 80
SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")


class Camera(torch.nn.Module):
    """A classifier that takes rows of RGB bytes, as a sensor delivers them."""

    def __init__(self, classifier: torch.nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.classifier = classifier
        self.mean, self.std = (torch.nn.Buffer(torch.tensor(each)[:, None, None]) for each in (mean, std))

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.classifier((picture.permute(0, 3, 1, 2) / 255 - self.mean) / self.std)
        return scores


def photos_in(folder: Path) -> list[Path]:
    paths = sorted(
        p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and not p.name.startswith(".")
    )
    if len(paths) < 2:
        sys.exit(f"{folder} must hold at least two photos, one to calibrate on and one to test on.")
    return [paths[index] for index in torch.randperm(len(paths))]


def sample_photos() -> list[Path]:
    import sklearn.datasets

    return [Path(name) for name in sklearn.datasets.load_sample_images().filenames] * (CROPS // 2)


def class_of(path: Path, folder: Path | None) -> int | None:
    names = [path.parent.name] if folder and path.parent != folder else []
    numbers = [re.match(r"\d+\b", name.replace("_", " ")) for name in (*names, path.stem)]
    return next((int(number[0]) for number in numbers if number), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--model", default="timm/mobilenetv3_small_100.lamb_in1k", help="a timm model on the hub"
    )
    parser.add_argument("--images", type=Path, help="a folder of photos to calibrate and test on")
    parser.add_argument("--max-ram", type=int, metavar="KIB", help="a budget for both pools together")
    parser.add_argument("-o", "--output", type=Path, default=Path("classifier.pte"))
    arguments = parser.parse_args()
    torch.manual_seed(0)

    paths = photos_in(arguments.images) if arguments.images else sample_photos()
    try:
        classifier = timm.create_model(f"hf-hub:{arguments.model}", pretrained=True)
    except OSError as error:
        sys.exit(f"Cannot download {arguments.model}: {error}")
    settings = timm.data.resolve_model_data_config(classifier)
    model = Camera(classifier, settings["mean"], settings["std"]).eval()
    crop = transforms.RandomResizedCrop(settings["input_size"][1:], scale=(0.3, 1))
    resize = timm.data.create_transform(**settings, normalize=False)

    def load(chosen: Sequence[Path]) -> Iterator[torch.Tensor]:
        for path in chosen:
            try:
                picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            except OSError as error:
                sys.exit(f"Cannot read {path}: {error}")
            yield resize(picture if arguments.images else crop(picture)).permute(1, 2, 0).contiguous()[None]

    count = min(len(paths) // 2, MOST_CALIBRATION_PHOTOS)
    calibration, held_out = paths[:count], paths[count:]
    program = neutrond.quantize(model, next(load(calibration)), load(calibration))
    budget = {} if arguments.max_ram is None else {"max_ram": 1024 * arguments.max_ram}
    try:
        result = neutrond.compile(program, toolchain="reference", label=arguments.model, **budget)
    except neutrond.GateError as error:
        sys.exit(str(error))
    print(result.report.headline, end="\n\n")
    verification = neutrond.verify(result, load(held_out[:8]), model=model)
    print(verification, end="\n\n")

    compiled = neutrond.load(result)
    with torch.no_grad():
        answers = [(model(image).argmax(), compiled(image)[0].argmax()) for image in load(held_out)]
    in_float, in_int8 = torch.tensor(answers).T
    agreement = (in_float == in_int8).float().mean()
    print(f"On {len(held_out)} other photos, int8 agrees with float on {agreement:.1%}.")
    classes = [class_of(path, arguments.images) for path in held_out]
    if None not in classes:
        right = [(answer == torch.tensor(classes)).float().mean() for answer in (in_float, in_int8)]
        print(f"Top-1 accuracy is {right[0]:.1%} in float and {right[1]:.1%} in int8.")

    result.save(arguments.output)
    print(f"Wrote {arguments.output}. It runs on a host; for a board, compile with NXP's SDK.")
    return 0 if verification.ok else 1


if __name__ == "__main__":
    sys.exit(main())
