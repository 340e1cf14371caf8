// An OpenCL loader that only lists devices. MOCK_DEVICES has a letter for each, of those below.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kCpu = 2, kGpu = 4 };

static const struct Device {
  char letter;
  const char* name;
  uint64_t type;
  const char* languages;
  uint64_t svm;
  // Its place on the PCI bus, or 0 for none.
  uint32_t bus;
  // NVIDIA's compute capability, or 0 for another vendor.
  uint32_t major;
} kDevices[] = {
    {'c', "Mock CPU", kCpu, "SPIR-V_1.0 SPIR-V_1.2", 1, 0, 0},
    {'a', "Mock Radeon", kGpu, "SPIR-V_1.0 SPIR-V_1.4", 1, 3, 0},
    {'r', "Mock Radeon under ROCm", kGpu, "", 1, 3, 0},
    {'s', "Mock GPU without SVM", kGpu, "SPIR-V_1.2", 0, 4, 0},
    {'n', "Mock GeForce", kGpu, "", 1, 5, 8},
};

static const char* letters(void) {
  const char* value = getenv("MOCK_DEVICES");
  return value ? value : "";
}

int clGetPlatformIDs(uint32_t room, const void** platforms, uint32_t* count) {
  // As the CUDA toolkit's loader does.
  char* runtimes = getenv("OCL_ICD_FILENAMES");
  if (runtimes) strtok(runtimes, ":");
  if (count) *count = 1;
  if (room > 0) platforms[0] = kDevices;
  return 0;
}

int clGetDeviceIDs(void* platform, uint64_t type, uint32_t room, const void** ids,
                   uint32_t* count) {
  if (count) *count = strlen(letters());
  for (uint32_t i = 0; i < room; i++) {
    const struct Device* device = kDevices;
    while (device->letter != letters()[i]) device++;
    ids[i] = device;
  }
  return 0;
}

int clGetDeviceInfo(const struct Device* device, uint32_t property, size_t room, void* out,
                    size_t* size) {
  // This is the UUID of the first device of mock_driver.c.
  static const char kUuid[] = "\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff";
  const struct {
    uint32_t property;
    const void* value;
    size_t size;
  } answers[] = {
      {0x1000, &device->type, 8},
      {0x1001, &(uint32_t){device->major ? 0x10de : 0x1002}, 4},
      {0x1004, &(size_t){1024}, 8},
      {0x100d, &(uint32_t){64}, 4},
      {0x1010, &(uint64_t){2ULL << 30}, 8},
      {0x101f, &(uint64_t){8ULL << 30}, 8},
      {0x1023, &(uint64_t){64 << 10}, 8},
      {0x102b, device->name, strlen(device->name) + 1},
      {0x1053, &device->svm, 8},
      {0x105b, device->languages, strlen(device->languages) + 1},
      {0x106a, kUuid, device->type == kGpu ? 16 : 0},
      {0x4000, &device->major, 4},
      {0x410f, (uint32_t[]){0, device->bus, 0, 0}, device->bus ? 16 : 0},
  };
  for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
    if (answers[i].property != property || answers[i].size == 0) continue;
    if (size) *size = answers[i].size;
    if (out) memcpy(out, answers[i].value, answers[i].size);
    return 0;
  }
  return -30;
}
