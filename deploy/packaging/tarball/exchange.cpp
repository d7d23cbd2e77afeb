// Usage: exchange PATH PATH
//
// Swaps two folders in one step, so that a node has a whole pulld at every moment of an upgrade.
// mv can do that only from coreutils 9.5 on.

#include <fcntl.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  if (::renameat2(AT_FDCWD, argv[1], AT_FDCWD, argv[2], RENAME_EXCHANGE) == 0) return 0;
  std::perror("exchange");
  return 1;
}
