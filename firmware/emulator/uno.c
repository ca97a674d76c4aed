// Runs the sketch on simavr's Uno, no faster than real time, with its UART on a pty.
//
//   cc uno.c -o uno -lsimavr && ./uno trundle.ino.elf
//
// stdin:  "LEFT RIGHT" turns the wheels by so many encoder edges. The end of input ends the run.
// stdout: "port PATH", then whenever the motor pins change,
//         "motors MS LEFT RIGHT LAST_BYTE_MS": duty in per cent, and times on the emulated clock.

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum {
  CYCLES_PER_MS = 16000,
  // A little longer than one byte takes at 115200 baud.
  SLICE = CYCLES_PER_MS / 8,
  // Eight periods of the PWM.
  WINDOW = 8 * 64 * 256,
};

static const int LINE_MILLIVOLTS[3] = {500, 4000, 2000};

static struct wheel {
  int encoder_pin, direction_pin, pwm_pin;  // on ports B, D and D
  long position, target, high_cycles, duty;
} wheels[2] = {{0, 4, 5}, {2, 7, 6}};

static avr_t *avr;
static int pty;

static avr_irq_t *pin(char port, int number) {
  return avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(port), number);
}

static void transmit(avr_irq_t *irq, uint32_t value, void *unused) {
  const unsigned char byte = value;
  // Like a UART, it loses what the other end has no room for.
  (void)!write(pty, &byte, 1);
}

static void open_pty(void) {
  struct termios mode;
  pty = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  if (pty < 0 || unlockpt(pty) || tcgetattr(pty, &mode)) perror("pty"), exit(1);
  cfmakeraw(&mode);
  tcsetattr(pty, TCSANOW, &mode);
  printf("port %s\n", ptsname(pty));
}

// Moves each wheel one edge towards its target. Both signals are high at rest, as the pull-ups leave them.
static void turn_wheels(void) {
  for (struct wheel *wheel = wheels; wheel < wheels + 2; wheel++) {
    wheel->position += (wheel->target > wheel->position) - (wheel->target < wheel->position);
    const int phase = wheel->position & 3;
    avr_raise_irq(pin('B', wheel->encoder_pin), phase == 0 || phase == 3);
    avr_raise_irq(pin('B', wheel->encoder_pin + 1), phase == 0 || phase == 1);
  }
}

static void read_orders(void) {
  long left, right;
  char line[64];
  if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) <= 0) return;
  if (!fgets(line, sizeof line, stdin) || sscanf(line, "%ld %ld", &left, &right) != 2) exit(0);
  wheels[0].target += left;
  wheels[1].target += right;
}

static void report_motors(long last_byte_ms) {
  int changed = 0;
  for (struct wheel *wheel = wheels; wheel < wheels + 2; wheel++) {
    const long magnitude = (wheel->high_cycles * 100 + WINDOW / 2) / WINDOW;
    const long duty = pin('D', wheel->direction_pin)->value ? magnitude : -magnitude;
    changed |= duty != wheel->duty;
    wheel->duty = duty;
    wheel->high_cycles = 0;
  }
  const long ms = avr->cycle / CYCLES_PER_MS;
  if (changed) printf("motors %ld %ld %ld %ld\n", ms, wheels[0].duty, wheels[1].duty, last_byte_ms);
}

// Sleeps until a millisecond after the last call. Time lost to a busy machine is not made up.
static void keep_pace(void) {
  static struct timespec due;
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  clock_gettime(CLOCK_MONOTONIC, &due);
  due.tv_nsec += 1000000;
  due.tv_sec += due.tv_nsec / 1000000000;
  due.tv_nsec %= 1000000000;
}

int main(int argc, char **argv) {
  elf_firmware_t firmware = {0};
  if (argc != 2 || elf_read_firmware(argv[1], &firmware)) return fputs("usage: uno FIRMWARE.elf\n", stderr), 2;
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  firmware.frequency = CYCLES_PER_MS * 1000;
  firmware.vcc = firmware.avcc = firmware.aref = 5000;
  avr_load_firmware(avr, &firmware);
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  open_pty();

  // By default simavr echoes the UART to the console and sleeps when it is polled.
  uint32_t no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, transmit, NULL);
  for (int i = 0; i < 3; i++) avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + i), LINE_MILLIVOLTS[i]);

  const avr_irq_t *pwm[2] = {pin('D', wheels[0].pwm_pin), pin('D', wheels[1].pwm_pin)};
  long last_byte_ms = 0;
  for (avr_cycle_count_t slice = 1, window_end = WINDOW;; slice++) {
    while (avr->cycle < slice * SLICE) {
      const avr_cycle_count_t before = avr->cycle;
      if (avr_run(avr) != cpu_Running) return fputs("the firmware crashed\n", stderr), 1;
      for (int i = 0; i < 2; i++) wheels[i].high_cycles += pwm[i]->value ? avr->cycle - before : 0;
      if (avr->cycle >= window_end) report_motors(last_byte_ms), window_end += WINDOW;
    }
    unsigned char byte;
    // The sketch has set up its UART and encoders by then.
    if (avr->cycle < 5 * CYCLES_PER_MS) continue;
    if (read(pty, &byte, 1) == 1) {
      avr_raise_irq(uart + UART_IRQ_INPUT, byte);
      last_byte_ms = avr->cycle / CYCLES_PER_MS;
    }
    turn_wheels();
    if (slice % (CYCLES_PER_MS / SLICE) == 0) read_orders(), keep_pace();
  }
}
