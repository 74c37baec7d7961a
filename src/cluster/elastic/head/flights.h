/* flights.h: the steps in flight. To the engine this is a pipeline. The relay thread takes each
 * step from one stage to the next through the head, so that workers need no connection to each
 * other. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_FLIGHTS_H
#define SNUG_CLUSTER_ELASTIC_HEAD_FLIGHTS_H

#include "base/waker.h"
#include "cluster/allocate/allocate.h"
#include "cluster/elastic/link/pieces.h"
#include "cluster/wire/step.h"

#define FLIGHTS_MAX 8

typedef struct Flights Flights;

/* NULL while the arena is measuring. It starts closed, and wakes `relay` for each step. */
Flights *flights_layout(Arena *arena, WireModel model, Waker *relay);

Pipeline *flights_pipeline(Flights *flights);

/* The rest is for the relay thread. */

/* Once every stage is ready. */
void flights_open(Flights *flights, const Allocation *allocation);

/* Gives up the steps in flight, and has the engine told of the loss. */
void flights_close(Flights *flights);

/* The next piece for a stage, if one is due. It stays due until flights_mark_sent. */
bool flights_find_piece(Flights *flights, uint32_t stage, Piece *piece);
void flights_mark_sent(Flights *flights, uint32_t stage);

/* Safe on any piece. False for one that the stage should not have sent; close the flights then. */
bool flights_take_piece(Flights *flights, uint32_t stage, Piece piece, Error *err);

bool flights_wait_on(const Flights *flights, uint32_t stage);

#endif
