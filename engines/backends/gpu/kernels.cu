// One thread makes each output and shares nothing, so tests can also run these in a loop on a CPU.
#include <cuda_fp16.h>

struct Channel {
  const unsigned char* start;
  int row_step, column_step, height, width;
  float outside;  // What lies beyond the picture.
  int unused;
};

struct Picture {
  Channel channels[4];
  float to_rgb[3][4];
  float height, width;  // What regions are measured in.
};

__device__ float pixel(const Channel& channel, int row, int column) {
  bool is_inside = row >= 0 && row < channel.height && column >= 0 && column < channel.width;
  return is_inside ? channel.start[row * channel.row_step + column * channel.column_step]
                   : channel.outside;
}

// `x` and `y` run from 0 to 1 over the picture.
__device__ float bilinear(const Channel& channel, float x, float y) {
  x = x * channel.width - 0.5f, y = y * channel.height - 0.5f;
  int left = floorf(x), top = floorf(y);
  float across = x - left, down = y - top, rows[2];
  for (int i = 0; i < 2; i++)
    rows[i] = (1 - across) * pixel(channel, top + i, left) + across * pixel(channel, top + i, left + 1);
  return rintf((1 - down) * rows[0] + down * rows[1]);
}

// From NV12, planar YUV, RGB or RGBA straight to (n, height, width, depth) crops.
extern "C" __global__ void resample(int count, unsigned char* crops, const Picture* pictures,
                                    const float* regions, int height, int width, int depth) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sample = i / (height * width);
  if (i >= count) return;
  const Picture& picture = pictures[sample];
  const float* box = regions + 4 * sample;
  float x = (box[0] + (i % width + 0.5f) * (box[2] - box[0]) / width) / picture.width;
  float y = (box[1] + (i / width % height + 0.5f) * (box[3] - box[1]) / height) / picture.height;
  float found[4];
  for (int c = 0; c < 4; c++) found[c] = c < depth ? bilinear(picture.channels[c], x, y) : 0;
  for (int c = 0; c < 3 && c < depth; c++) {
    const float* mix = picture.to_rgb[c];
    float value = mix[0] * found[0] + mix[1] * found[1] + mix[2] * found[2] + mix[3];
    crops[i * depth + c] = fminf(fmaxf(rintf(value), 0), 255);
  }
  if (depth == 4) crops[i * depth + 3] = found[3];
}

// Eight channels, which move in one 16-byte access.
struct alignas(16) Octet { half at[8]; };

// A depthwise convolution with its bias and ReLU, channels last. `kernel` is (side, side, octets).
extern "C" __global__ void depthwise(int count, Octet* output, const Octet* input, const Octet* kernel,
                                     const Octet* bias, int octets, int height, int width, int side,
                                     int stride, int relu) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  int rows = (height - 1) / stride + 1, columns = (width - 1) / stride + 1;
  int octet = i % octets, cell = i / octets, sample = cell / (rows * columns);
  int top = cell / columns % rows * stride - side / 2, left = cell % columns * stride - side / 2;
  Octet result = bias[octet];
  float sums[8];
  for (int c = 0; c < 8; c++) sums[c] = result.at[c];
  for (int y = max(top, 0); y < min(top + side, height); y++)
    for (int x = max(left, 0); x < min(left + side, width); x++) {
      Octet values = input[((sample * height + y) * width + x) * octets + octet];
      Octet weights = kernel[((y - top) * side + x - left) * octets + octet];
      for (int c = 0; c < 8; c++) sums[c] += float(values.at[c]) * float(weights.at[c]);
    }
  for (int c = 0; c < 8; c++) result.at[c] = relu ? fmaxf(sums[c], 0) : sums[c];
  output[i] = result;
}
