/* All the RAM of each kind of device, with ML-KEM-768 and a ring of 8 readings of 32 bytes. */
#include "tkd/puf.h"
#include "tkd/sensor.h"

uint8_t mode_1[sizeof(tkd_sensor) + TKD_MODE_1_BYTES(1184, 2400, 64, 32, 8)];
uint8_t mode_2[sizeof(tkd_sensor) + TKD_MODE_2_BYTES(1184, 1088, 32, 32, 8)];
uint8_t responder[sizeof(tkd_puf) + TKD_PUF_BYTES(1184, 2400)];
uint8_t sensor_state[sizeof(tkd_sensor)];
uint8_t responder_state[sizeof(tkd_puf)];
