/* TIM1 on PA8, ADC1 on PA1, SPI1 on PA4 to PA7, and CAN1 on PA11 and PA12. */
#include "chip.h"

#define TIM1(offset) REGISTER(0x40010000 + (offset))
#define ADC1(offset) REGISTER(0x40012000 + (offset))
#define SPI1(offset) REGISTER(0x40013000 + (offset))
#define CAN1(offset) REGISTER(0x40006400 + (offset))

enum { TIM_CR1 = 0x00, TIM_EGR = 0x14, TIM_CCMR1 = 0x18, TIM_CCER = 0x20, TIM_PSC = 0x28, TIM_ARR = 0x2C };
enum { TIM_CCR1 = 0x34, TIM_BDTR = 0x44 };
enum { ADC_SR = 0x00, ADC_CR2 = 0x08, ADC_SMPR2 = 0x10, ADC_SQR3 = 0x34, ADC_DR = 0x4C };
enum { SPI_CR1 = 0x00, SPI_CR2 = 0x04, SPI_SR = 0x08, SPI_DR = 0x0C };
enum { CAN_MCR = 0x00, CAN_MSR = 0x04, CAN_TSR = 0x08, CAN_RF0R = 0x0C, CAN_IER = 0x14, CAN_BTR = 0x1C };
enum { CAN_TX = 0x180, CAN_RX = 0x1B0, CAN_FMR = 0x200, CAN_FS1R = 0x20C, CAN_FA1R = 0x21C, CAN_FILTER = 0x240 };

/* At 1 kHz. */
void pwm_start(uint32_t percent)
{
    RCC_APB2ENR |= 1u << 0;
    TIM1(TIM_PSC) = 15;
    TIM1(TIM_ARR) = 999;
    TIM1(TIM_CCR1) = percent * 10;
    TIM1(TIM_CCMR1) = 6u << 4;
    TIM1(TIM_CCER) = 1;
    TIM1(TIM_BDTR) = 1u << 15;
    TIM1(TIM_EGR) = 1;
    TIM1(TIM_CR1) = 1;
    pin_mode(PORT_A, 8, ALTERNATE, 1);
}

int32_t adc_millivolts(void)
{
    RCC_APB2ENR |= 1u << 8;
    pin_mode(PORT_A, 1, ANALOG, 0);
    ADC1(ADC_SMPR2) = 7u << 3;
    ADC1(ADC_SQR3) = 1;
    ADC1(ADC_CR2) = 1;
    for (volatile int settle = 0; settle < 20; settle++) {
    }
    ADC1(ADC_CR2) |= 1u << 30;
    return await(&ADC1(ADC_SR), 1u << 1) ? (int32_t)(ADC1(ADC_DR) * 3300 / 4096) : -1;
}

static void spi_start(uint32_t control, uint32_t interrupts, enum mode select)
{
    RCC_APB2ENR |= 1u << 12;
    SPI1(SPI_CR1) = 0;
    SPI1(SPI_CR1) = control;
    SPI1(SPI_CR2) = interrupts;
    pin_write(PORT_A, 4, true);
    for (unsigned pin = 4; pin <= 7; pin++) {
        pin_mode(PORT_A, pin, pin == 4 ? select : ALTERNATE, 5);
    }
    SPI1(SPI_CR1) = control | 1u << 6;
}

void spi_send(void)
{
    static const uint8_t command[] = {0x9F, 0x01, 0x80, 0xA5};
    spi_start(3u << 8 | 5u << 3 | 1u << 2, 0, OUTPUT); /* software select, 250 kHz, master */
    pin_write(PORT_A, 4, false);
    for (unsigned index = 0; index < sizeof command; index++) {
        SPI1(SPI_DR) = command[index];
        await(&SPI1(SPI_SR), 1u << 0);
        (void)SPI1(SPI_DR);
    }
    while (SPI1(SPI_SR) & 1u << 7) {
    }
    pin_write(PORT_A, 4, true);
}

void IRQ35_Handler(void)
{
    SPI1(SPI_DR) = (SPI1(SPI_DR) + 1) & 0xFF;
}

void spi_listen(void)
{
    spi_start(0, 1u << 6, ALTERNATE);
    SPI1(SPI_DR) = 0x5A;
    NVIC_ENABLE(35);
}

void can_send(uint32_t id, uint32_t length, uint32_t low, uint32_t high)
{
    uint32_t status = CAN1(CAN_TSR), mailbox = CAN_TX + (status >> 24 & 3) * 16;
    if (status & 7u << 26) {
        CAN1(mailbox + 4) = length;
        CAN1(mailbox + 8) = low;
        CAN1(mailbox + 12) = high;
        CAN1(mailbox) = id << 21 | 1;
    }
}

void IRQ20_Handler(void)
{
    can_send(0x124, CAN1(CAN_RX + 4) & 15, CAN1(CAN_RX + 8) + 0x01010101, CAN1(CAN_RX + 12) + 0x01010101);
    CAN1(CAN_RF0R) = 1u << 5;
}

bool can_start(void)
{
    RCC_APB1ENR |= 1u << 25;
    if (!(RCC_APB1ENR & 1u << 25)) {
        return false;
    }
    pin_mode(PORT_A, 11, ALTERNATE, 9);
    pin_mode(PORT_A, 12, ALTERNATE, 9);
    CAN1(CAN_MCR) = 1;
    if (!await(&CAN1(CAN_MSR), 1)) {
        return false;
    }
    CAN1(CAN_BTR) = 1u << 20 | 12u << 16 | 1; /* 16 quanta of two cycles: 500 kbit/s */
    CAN1(CAN_FS1R) = 1;
    CAN1(CAN_FILTER) = 0x123u << 21;
    CAN1(CAN_FILTER + 4) = 0x7FFu << 21 | 4;
    CAN1(CAN_FA1R) = 1;
    CAN1(CAN_FMR) &= ~1u;
    CAN1(CAN_IER) = 1u << 1;
    CAN1(CAN_MCR) = 0;
    NVIC_ENABLE(20);
    return true;
}
