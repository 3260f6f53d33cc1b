#include <transfer_engine_c.h>

int main(void) {
  char name[64];
  transfer_engine_t engine = createTransferEngine("P2PHANDSHAKE", "127.0.0.1", "", 0, 1);
  const int error = getLocalIpAndPort(engine, name, sizeof name);
  destroyTransferEngine(engine);
  return error != 0;
}
