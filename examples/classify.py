"""Takes a pretrained image classifier from the Hugging Face hub through quantize, compile and verify.

    python examples/classify.py [--model timm/resnet18.a1_in1k] [--images FOLDER] [-o classifier.pte]

It needs timm. Without --images it calibrates on crops of scikit-learn's two sample photographs, which shows
the steps but is too little for a product: use a few hundred pictures like those that the device will see.
"""

import argparse
import sys
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

import neutrond

CALIBRATION_SAMPLES, TEST_SAMPLES = 64, 16
# The first fits the chip's SRAM. The second needs its weights streamed from flash.
MODELS = ["timm/mobilenetv3_small_100.lamb_in1k", "timm/resnet18.a1_in1k"]


def download(names: list[str]) -> tuple[str, torch.nn.Module]:
    for name in names:
        try:
            return name, timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        except OSError as error:
            print(f"Cannot download {name}: {error}", file=sys.stderr)
    sys.exit("Check the connection, or choose another model with --model.")


def pictures(folder: Path | None) -> list[Image.Image]:
    if folder is None:
        from sklearn.datasets import load_sample_images

        return [Image.fromarray(array) for array in load_sample_images().images]
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        sys.exit(f"{folder} has no JPEG or PNG files.")
    chosen = torch.randperm(len(paths))[: CALIBRATION_SAMPLES + TEST_SAMPLES]
    return [ImageOps.exif_transpose(Image.open(paths[index])).convert("RGB") for index in chosen]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="a timm model on the hub")
    parser.add_argument("--images", type=Path, help="a folder of pictures to calibrate and test on")
    parser.add_argument("-o", "--output", type=Path, default=Path("classifier.pte"))
    arguments = parser.parse_args()
    torch.manual_seed(0)

    name, model = download([arguments.model] if arguments.model else MODELS)
    settings = timm.data.resolve_model_data_config(model)
    prepare = transforms.Compose(
        [
            transforms.RandomResizedCrop(settings["input_size"][1:], scale=(0.3, 1)),
            transforms.ToTensor(),
            transforms.Normalize(settings["mean"], settings["std"]),
        ]
    )
    sources = pictures(arguments.images)
    samples = [prepare(sources[i % len(sources)])[None] for i in range(CALIBRATION_SAMPLES + TEST_SAMPLES)]
    calibration, held_out = samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:]

    program = neutrond.quantize(model, calibration[0], calibration)
    result = neutrond.compile(program, toolchain="reference", label=name)
    print(result.report, end="\n\n")

    verification = neutrond.verify(result, held_out, model=model)
    print(verification, end="\n\n")
    compiled = neutrond.load(result)
    with torch.no_grad():
        alike = sum(int(compiled(image)[0].argmax() == model(image).argmax()) for image in held_out)
    print(f"The top class is the float model's on {alike} of {len(held_out)} samples.")

    result.save(arguments.output)
    return 0 if verification.ok else 1


if __name__ == "__main__":
    sys.exit(main())
