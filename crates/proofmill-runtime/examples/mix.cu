// An operation whose result depends on the order in which it is applied.
extern "C" __global__ void mix(unsigned char* to, const unsigned char* from, unsigned int bytes) {
  for (unsigned int i = 0; i < bytes; i++) to[i] = static_cast<unsigned char>(3 * to[i] + from[i]);
}
