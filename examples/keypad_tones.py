"""Trains a streaming audio model, and takes it to a .pte that reads int16 samples and keeps int8 state.

    python examples/keypad_tones.py [-o FILE]

The model hears which telephone key is pressed (DTMF), from 5 ms of a noisy line at a time. That is too short
to tell the tones apart, so a GRU must carry what it has heard. The tones and the noise are synthetic.
"""

import argparse
import math
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

import neutrond

RATE, FRAME, WIDTH = 8000, 40, 48
ROWS, COLUMNS = torch.tensor([697, 770, 852, 941]), torch.tensor([1209, 1336, 1477])
SILENCE = len(ROWS) * len(COLUMNS)
FRAMES_PER_KEY = 10
TRAINING_STEPS = 600


class Listener(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Linear(FRAME, 96, bias=False)
        self.memory = nn.GRU(96, WIDTH, batch_first=True)
        self.keys = nn.Linear(WIDTH, SILENCE + 1)

    def forward(self, samples: Tensor, state: Tensor) -> dict[str, Tensor]:
        heard, state = self.memory(self.filters(samples / 4096).abs(), state)
        return {"keys": self.keys(heard), "next_state": state}


def calls(count: int, presses: int) -> tuple[Tensor, Tensor]:
    """int16 frames [count, time, FRAME], and the key that sounds in each."""
    keys = torch.randint(SILENCE + 3, (count, presses)).clamp(max=SILENCE)
    time = torch.arange(FRAMES_PER_KEY * FRAME) / RATE
    sound = 2500 * torch.randn(count, presses, len(time))
    for hertz in (ROWS[keys % len(ROWS)], COLUMNS[keys % len(COLUMNS)]):
        loudness, phase = 2000 + 2000 * torch.rand(count, presses, 1), torch.rand(count, presses, 1)
        tone = torch.sin(2 * math.pi * (hertz[..., None] * time + phase))
        sound += (keys != SILENCE)[..., None] * loudness * tone
    return sound.reshape(count, -1, FRAME).short(), keys.repeat_interleave(FRAMES_PER_KEY, 1)


def trained() -> Listener:
    model = Listener()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=TRAINING_STEPS)
    for _ in range(TRAINING_STEPS):
        frames, keys = calls(64, 3)
        scores = model(frames, torch.zeros(1, len(frames), WIDTH))["keys"]
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores.transpose(1, 2), keys).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def steps_of(call: Tensor) -> list[dict[str, Tensor]]:
    """Only the first step's state is used: the loop supplies the others."""
    return [{"samples": frame[None, None], "state": torch.zeros(1, 1, WIDTH)} for frame in call]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("keypad_tones.pte"))
    output = parser.parse_args().output
    torch.manual_seed(0)

    model = trained()
    calibration = [steps_of(call) for call in calls(12, 5)[0]]
    program = neutrond.quantize(model, calibration[0][0], calibration, state={"state": "next_state"})
    result = neutrond.compile(program, toolchain="reference", label="keypad tones", require_full_npu=True)
    print(result.report.headline, end="\n\n")

    frames, keys = calls(1, 200)
    verification = neutrond.verify(result, [steps_of(frames[0, :200])], model=model)
    print(verification, end="\n\n")

    # As firmware runs it: the state's bytes go back in as they came out.
    method, state, scores = neutrond.load(result), torch.zeros(1, 1, WIDTH), []
    for frame in frames.split(1, dim=1):
        outputs = method(frame, state)
        state = outputs["next_state"]
        scores.append(outputs["keys"])
    in_float = model(frames, torch.zeros(1, 1, WIDTH))["keys"]
    ends = slice(FRAMES_PER_KEY - 1, None, FRAMES_PER_KEY)
    right = [(each.argmax(2) == keys)[0, ends].float().mean() for each in (in_float, torch.cat(scores, 1))]
    print(f"Of 200 keys and pauses in a row, float hears {right[0]:.1%} right, and int8 {right[1]:.1%}.")

    result.save(output)
    print(f"Wrote {output}. It runs on a host; for a board, compile with NXP's SDK.")
    return 0 if verification.ok else 1


if __name__ == "__main__":
    sys.exit(main())
