// Preloaded into the node, this makes plain files behave as the Pi's devices.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/gpio.h>
#include <linux/i2c-dev.h>
#include <linux/i2c.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// /dev/i2c-1 holds this many bytes for each address: the registers, and last whether a chip is there.
enum { CHIP = 256 };
enum { GPSET0 = 7, GPCLR0 = 10, GPLEV0 = 13 };

static int selected;

static int is_there(int bus, int address) {
  uint8_t there = 0;
  if (pread(bus, &there, 1, address * CHIP + CHIP - 1) == 1 && there) return 1;
  errno = EREMOTEIO;
  return 0;
}

static int read_registers(int bus, struct i2c_msg *messages) {
  if (!is_there(bus, messages[0].addr)) return -1;
  off_t first = messages[0].addr * CHIP + (messages[0].buf[0] & 0x7F);
  return pread(bus, messages[1].buf, messages[1].len, first) < 0 ? -1 : 2;
}

static int write_register(int bus, struct i2c_smbus_ioctl_data *request) {
  if (!is_there(bus, selected)) return -1;
  return pwrite(bus, &request->data->byte, 1, selected * CHIP + request->command) < 0 ? -1 : 0;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  switch (request) {
    case GPIO_GET_CHIPINFO_IOCTL:
      strcpy(((struct gpiochip_info *)argument)->label, "pinctrl-bcm2711");
      return 0;
    case I2C_FUNCS:
      *(unsigned long *)argument = I2C_FUNC_I2C | I2C_FUNC_SMBUS_BYTE_DATA;
      return 0;
    case I2C_SLAVE_FORCE:  // The one that rppal sends.
      selected = (int)(intptr_t)argument;
      return 0;
    case I2C_RDWR:
      return read_registers(fd, ((struct i2c_rdwr_ioctl_data *)argument)->msgs);
    case I2C_SMBUS:
      return write_register(fd, argument);
    default:
      return syscall(SYS_ioctl, fd, request, argument);
  }
}

// In a file, one pin's write to GPSET0 or GPCLR0 would replace another's. So move them to GPLEV0.
static void latch_levels(void) {
  int file = open("/dev/gpiomem", O_RDWR);
  if (file < 0) return;
  uint32_t *gpio = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  __atomic_fetch_and(&gpio[GPLEV0], ~__atomic_exchange_n(&gpio[GPCLR0], 0, __ATOMIC_SEQ_CST), __ATOMIC_SEQ_CST);
  __atomic_fetch_or(&gpio[GPLEV0], __atomic_exchange_n(&gpio[GPSET0], 0, __ATOMIC_SEQ_CST), __ATOMIC_SEQ_CST);
  munmap(gpio, 4096);
  close(file);
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  // A duty follows each change of direction.
  if (strstr(path, "/duty_cycle")) latch_levels();
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
