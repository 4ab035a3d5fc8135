/* A BMP280 on I2C1 (PB6, PB7), read by the reference manual's polling sequence and the data sheet's integer formulas. */
#include "chip.h"

#define I2C_CR1 REGISTER(0x40005400)
#define I2C_CR2 REGISTER(0x40005404)
#define I2C_DR REGISTER(0x40005410)
#define I2C_SR1 REGISTER(0x40005414)
#define I2C_SR2 REGISTER(0x40005418)
#define I2C_CCR REGISTER(0x4000541C)
#define I2C_TRISE REGISTER(0x40005420)

enum { PE = 1 << 0, START = 1 << 8, STOP = 1 << 9, ACK = 1 << 10, SWRST = 1 << 15 };
enum { SB = 1 << 0, ADDR = 1 << 1, BTF = 1 << 2, RXNE = 1 << 6 };
enum { ADDRESS = 0x76 };

static void i2c_start(void)
{
    RCC_APB1ENR |= 1u << 21;
    I2C_CR1 = SWRST;
    I2C_CR1 = 0;
    REGISTER(PORT_B + OTYPER) |= 3u << 6;
    pin_mode(PORT_B, 6, ALTERNATE, 4);
    pin_mode(PORT_B, 7, ALTERNATE, 4);
    I2C_CR2 = 16;
    I2C_CCR = 80; /* 100 kHz */
    I2C_TRISE = 17;
    I2C_CR1 = PE;
}

/* Leaves ADDR set, for the caller to clear. */
static bool address(uint32_t read)
{
    I2C_CR1 |= START | ACK;
    if (await(&I2C_SR1, SB)) {
        I2C_DR = ADDRESS << 1 | read;
        if (await(&I2C_SR1, ADDR)) {
            return true;
        }
    }
    I2C_CR1 |= STOP;
    return false;
}

/* Reads one register, or three and more. */
static bool read_registers(uint8_t first, uint8_t *bytes, unsigned count)
{
    for (int tries = 0; tries < 1000 && (I2C_CR1 & STOP); tries++) {
    }
    if (!address(0)) {
        return false;
    }
    (void)I2C_SR2;
    I2C_DR = first;
    if (!await(&I2C_SR1, BTF) || !address(1)) {
        return false;
    }
    if (count == 1) {
        I2C_CR1 &= ~ACK;
    }
    (void)I2C_SR2;
    for (unsigned left = count; left > 0; left--) {
        if (count == 1) {
            I2C_CR1 |= STOP;
        }
        if (!await(&I2C_SR1, left == 2 || left == 3 ? BTF : RXNE)) {
            return false;
        }
        if (left == 3) {
            I2C_CR1 &= ~ACK;
        } else if (left == 2) {
            I2C_CR1 |= STOP;
        }
        *bytes++ = (uint8_t)I2C_DR;
    }
    return true;
}

bool bmp280_read(int32_t *temperature, int32_t *pressure)
{
    uint8_t id, raw[6];
    int16_t trim[12];
    i2c_start();
    if (!read_registers(0xD0, &id, 1) || (id != 0x58 && id != 0x60) ||
        !read_registers(0x88, (uint8_t *)trim, sizeof trim) || !read_registers(0xF7, raw, sizeof raw)) {
        return false;
    }
    int32_t raw_pressure = raw[0] << 12 | raw[1] << 4 | raw[2] >> 4;
    int32_t raw_temperature = raw[3] << 12 | raw[4] << 4 | raw[5] >> 4;
    int32_t t1 = (uint16_t)trim[0], away = (raw_temperature >> 4) - t1;
    int32_t fine = (((raw_temperature >> 3) - 2 * t1) * trim[1] >> 11) + ((away * away >> 12) * trim[2] >> 14);
    *temperature = (fine * 5 + 128) >> 8;

    int64_t x = fine - 128000;
    int64_t offset = x * x * trim[8] + x * trim[7] * (1 << 17) + trim[6] * (1LL << 35);
    int64_t scale = ((1LL << 47) + (x * x * trim[5] >> 8) + x * trim[4] * (1 << 12)) * (uint16_t)trim[3] >> 33;
    int64_t p = ((1048576 - raw_pressure) * (1LL << 31) - offset) * 3125 / scale;
    p += (trim[11] * (p >> 13) * (p >> 13) >> 25) + (trim[10] * p >> 19);
    *pressure = (int32_t)(((p >> 8) + trim[9] * 16) >> 8);
    return true;
}
