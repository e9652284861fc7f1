// Sizes its buffers from the header and quantizes an image. A firmware goes on to hand shapes_pte, the
// pools and the input to ExecuTorch's runtime.
#include <stdio.h>

#include "shapes_pte.h"

static SHAPES_FORWARD_INPUT0_TYPE input[SHAPES_FORWARD_INPUT0_ELEMENTS];

static int8_t quantize(float value) {
  const float steps = value / SHAPES_FORWARD_INPUT0_SCALE;
  const int code = (int)(steps + (steps < 0 ? -0.5f : 0.5f)) + SHAPES_FORWARD_INPUT0_ZERO_POINT;
  return (int8_t)(code < -128 ? -128 : code > 127 ? 127 : code);
}

int main(void) {
  for (int i = 0; i < SHAPES_FORWARD_INPUT0_ELEMENTS; ++i) input[i] = quantize(0.5f);

  const int shape[] = SHAPES_FORWARD_INPUT0_SHAPE;
  printf("program: %d bytes at %p, for SDK %s\n", SHAPES_PROGRAM_BYTES, (const void*)shapes_pte,
         SHAPES_SDK_VERSION);
  printf("input: %d channels of %dx%d; grey is %d\n", shape[1], shape[2], shape[3], input[0]);
  return 0;
}
