// The board's end of the trundle protocol, for an Arduino Uno or Leonardo.
// Wiring and wire format: docs/board-protocols.md.

#include <util/atomic.h>
#include <util/crc16.h>

// On a Leonardo, Serial is USB and Serial1 is pins 0 and 1.
#ifndef TRUNDLE_SERIAL
#define TRUNDLE_SERIAL Serial
#endif

struct Wheel {
  // Pins 8 to 11 are the only four that share a pin-change interrupt on both boards.
  uint8_t encoderA, encoderB;
  uint8_t direction, pwm;
};

const Wheel WHEELS[2] = {{8, 9, 4, 5}, {10, 11, 7, 6}};  // left, right
const uint8_t LINE_PINS[3] = {A0, A1, A2};               // left, middle, right
// Set to false if there are none: floating pins can look like a line.
const bool HAS_LINE_SENSORS = true;
const uint32_t BAUD = 115200;

const uint8_t VERSION = 1;
const uint8_t REPORT = 0x01, MOTORS = 0x81, PERIOD = 0x82;
const uint8_t JUST_BOOTED = 1, HAS_LINE = 2;
const int16_t FULL_DUTY = 1000;
const uint32_t MOTOR_TIMEOUT_MICROS = 250000;
// A report takes 2.3 ms to send.
const uint16_t SHORTEST_PERIOD_MILLIS = 3;

// The AVR is little-endian, so these are the packets as they are on the wire.
struct __attribute__((packed)) Report {
  uint8_t version, kind, flags;
  uint32_t micros;
  uint32_t counts[2];
  int16_t line[3];
  uint16_t crc;
};

struct __attribute__((packed)) Command {
  uint8_t version, kind;
  union {
    int16_t duty[2];
    uint16_t periodMillis;
  };
  uint16_t roomForCrc;
};

// Unsigned, because signed overflow is undefined. The node reads them as signed.
volatile uint32_t counts[2];
volatile uint8_t *encoderPort;
uint8_t masksA[2], masksB[2], phases[2];

bool justBooted = true;
uint32_t periodMicros = 10000, reportedAt;
bool motorsOn;
uint32_t commandedAt;

// Encoders

// Where a wheel is in its four-step cycle. A leads B going forwards.
static inline uint8_t phase(uint8_t pins, uint8_t wheel) {
  const bool a = pins & masksA[wheel], b = pins & masksB[wheel];
  return (b << 1) | (a != b);
}

ISR(PCINT0_vect) {
  const uint8_t pins = *encoderPort;
  for (uint8_t wheel = 0; wheel < 2; wheel++) {
    const uint8_t now = phase(pins, wheel);
    const uint8_t step = (now - phases[wheel]) & 3;
    phases[wheel] = now;
    // A step of 2 is a missed edge, whose direction is unknown.
    if (step == 1) counts[wheel]++;
    if (step == 3) counts[wheel]--;
  }
}

uint8_t watchPin(uint8_t pin) {
  pinMode(pin, INPUT_PULLUP);
  *digitalPinToPCMSK(pin) |= bit(digitalPinToPCMSKbit(pin));
  return digitalPinToBitMask(pin);
}

// Motors

void setMotor(uint8_t wheel, int16_t duty) {
  duty = constrain(duty, -FULL_DUTY, FULL_DUTY);
  if (duty != 0) digitalWrite(WHEELS[wheel].direction, duty > 0);
  analogWrite(WHEELS[wheel].pwm, (abs(duty) * 255L + FULL_DUTY / 2) / FULL_DUTY);
}

void stopMotors() {
  setMotor(0, 0);
  setMotor(1, 0);
  motorsOn = false;
}

// Packets

uint16_t crc16(const uint8_t *bytes, uint8_t length) {
  uint16_t crc = 0xFFFF;
  while (length--) crc = _crc_xmodem_update(crc, *bytes++);
  return crc;
}

void sendReport() {
  Report report = {VERSION, REPORT};
  report.flags = (justBooted ? JUST_BOOTED : 0) | (HAS_LINE_SENSORS ? HAS_LINE : 0);
  for (uint8_t i = 0; HAS_LINE_SENSORS && i < 3; i++) report.line[i] = analogRead(LINE_PINS[i]);
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    report.micros = micros();
    report.counts[0] = counts[0];
    report.counts[1] = counts[1];
  }
  report.crc = crc16((const uint8_t *)&report, sizeof report - 2);

  // COBS: each zero, and a spare byte in front, becomes the distance to the next zero.
  uint8_t frame[sizeof report + 3] = {};
  memcpy(frame + 2, &report, sizeof report);
  for (uint8_t at = sizeof frame - 2, nextZero = sizeof frame - 1; at > 0; at--) {
    if (frame[at] == 0) {
      frame[at] = nextZero - at;
      nextZero = at;
    }
  }
  // Waiting for room would hold up the motor timeout. Counts are cumulative, so a skipped report loses nothing.
  if (TRUNDLE_SERIAL.availableForWrite() >= (int)sizeof frame) TRUNDLE_SERIAL.write(frame, sizeof frame);
}

// Takes the bytes between two zeros, still COBS-encoded.
void obey(uint8_t *frame, uint8_t frameLength) {
  uint16_t at = 0;
  while (at < frameLength) {
    const uint8_t distance = frame[at];
    frame[at] = 0;
    at += distance;
  }
  if (at != frameLength || frameLength < 5) return;

  const uint8_t *packet = frame + 1;
  const uint8_t length = frameLength - 3;
  if (crc16(packet, length) != word(packet[length + 1], packet[length])) return;

  Command command;
  memcpy(&command, packet, length);
  if (command.version != VERSION) return;
  if (command.kind == MOTORS && length == 6) {
    setMotor(0, command.duty[0]);
    setMotor(1, command.duty[1]);
    motorsOn = true;
    commandedAt = micros();
  } else if (command.kind == PERIOD && length == 4) {
    periodMicros = max(command.periodMillis, SHORTEST_PERIOD_MILLIS) * 1000UL;
    justBooted = false;
  }
}

void receive(uint8_t byte) {
  static uint8_t frame[1 + sizeof(Command)];
  // One more than the size marks a frame too long to be a command.
  static uint8_t length;
  if (byte == 0) {
    if (length <= sizeof frame) obey(frame, length);
    length = 0;
  } else if (length < sizeof frame) {
    frame[length++] = byte;
  } else {
    length = sizeof frame + 1;
  }
}

void setup() {
  for (uint8_t wheel = 0; wheel < 2; wheel++) {
    pinMode(WHEELS[wheel].direction, OUTPUT);
    masksA[wheel] = watchPin(WHEELS[wheel].encoderA);
    masksB[wheel] = watchPin(WHEELS[wheel].encoderB);
  }
  stopMotors();
  TRUNDLE_SERIAL.begin(BAUD);
  encoderPort = portInputRegister(digitalPinToPort(WHEELS[0].encoderA));
  for (uint8_t wheel = 0; wheel < 2; wheel++) phases[wheel] = phase(*encoderPort, wheel);
  PCICR |= bit(PCIE0);
}

void loop() {
  // One byte a pass, so that no flood of input can starve the timeout.
  if (TRUNDLE_SERIAL.available()) receive(TRUNDLE_SERIAL.read());

  const uint32_t now = micros();
  if (motorsOn && now - commandedAt >= MOTOR_TIMEOUT_MICROS) stopMotors();
  if (now - reportedAt >= periodMicros) {
    reportedAt = now;
    sendReport();
  }
}
