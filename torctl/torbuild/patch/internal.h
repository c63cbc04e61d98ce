/**
 * @file internal.h
 * @brief What the celltrace files share.
 **/

#ifndef TOR_CELLTRACE_INTERNAL_H
#define TOR_CELLTRACE_INTERNAL_H

#include "core/or/or.h"
#include "core/or/circuit_st.h"

#define CT_TOKEN_MIN 16
#define CT_TOKEN_MAX 32
#define CT_LABEL_MAX 255
/** Bytes in a set's id and in a hop's key. */
#define CT_ID_LEN 16
/** The most bytes that one encoded cell takes. */
#define CT_CELL_MAX 12
/** The most bytes of cells in one CELLS line. */
#define CT_BATCH_MAX 1536

/** A study's label is this prefix, then CT_ID_LEN bytes in hex. */
#define CT_HASH_PREFIX "hmac-"
#define CT_HASH_SIZE (sizeof(CT_HASH_PREFIX) + 2 * CT_ID_LEN)

/** Set *msg and return failure. */
#define CT_REFUSE(...) return (tor_asprintf(msg, __VA_ARGS__), -1)

typedef enum { CT_OFF, CT_CONSENT, CT_TESTNET, CT_STUDY } ct_mode_t;

/** The settings, fixed when tor starts. */
typedef struct ct_config_t {
  ct_mode_t mode;
  uint32_t max_cells;
  size_t backlog;
  /** The network meets the conditions of testnet, and has to go on doing so. */
  bool private_network;
  /** In lower case, padded with zeros. Empty if there is no token file. */
  char token[CT_TOKEN_MAX + 1];
  /** Why the mode is off though the torrc names another, or NULL. */
  char *problem;
} ct_config_t;

extern ct_config_t ct_config;
const char *ct_mode_name(ct_mode_t mode);
int ct_read_secret(const or_options_t *options, const char *option,
                   const char *path, char *word, size_t size, char **msg);

/** What the first BEGIN of a circuit or a conflux set decided. */
typedef struct celltrace_verdict_t {
  bool record;
  /** Drawn for a study, and waiting for a stream that the exit accepts. */
  bool unlabelled;
  bool in_set;
  /** The last leg to close on its own was killed. */
  bool leg_killed;
  /** A leg of the set has closed. */
  bool leg_closed;
  /** Opened by a load marker, and not yet committed by the client. */
  bool uncommitted;
  uint16_t port;
  uint8_t set[CT_ID_LEN];
  uint8_t label_len;
  char label[CT_LABEL_MAX];
  char host[CT_HASH_SIZE]; /**< Empty outside a study. */
} ct_verdict_t;

/** The target of a BEGIN. */
typedef struct ct_target_t {
  char host[CELL_PAYLOAD_SIZE + 1]; /**< In lower case. */
  uint16_t port; /**< 0 if the BEGIN is malformed. */
} ct_target_t;

/** The kinds of marker host; marker.c has their syntax. */
typedef enum { CT_MARKER_PLAIN, CT_MARKER_LOAD, CT_MARKER_COMMIT } ct_marker_t;

ct_marker_t ct_get_marker_kind(const char *host);
void ct_parse_begin(const struct relay_msg_t *msg, ct_target_t *target);
bool ct_read_marker(const char *host, ct_verdict_t *verdict);
bool ct_set_label(ct_verdict_t *verdict, const char *label, size_t len);

const char *ct_hex(char *out, const void *bytes, size_t len);
void ct_stop(circuit_t *circ);

int ct_study_check(const or_options_t *options, char **msg);
int ct_study_start(const or_options_t *options, char **msg);
bool ct_study_is_over(void);
bool ct_study_draw(void);
void ct_study_label(ct_verdict_t *verdict, const char *host);
char *ct_study_describe(void);

/** The controllers that follow one circuit, as bits by listener slot. */
typedef struct ct_audience_t {
  uint64_t number; /**< The circuit's number in events; 0 before OPEN. */
  uint8_t told; /**< Those that were sent its OPEN. */
  uint8_t intact; /**< Those of them that have missed no batch. */
} ct_audience_t;

bool ct_send_open(ct_audience_t *audience);
bool ct_has_intact_listener(const ct_audience_t *audience);
void ct_send_cells(ct_audience_t *audience, uint32_t first, uint32_t count,
                   const uint8_t *batch, size_t len);
void ct_send_close(const ct_audience_t *audience, uint32_t total,
                   const char *keys);
void ct_send_pair(const char *guard_key, const char *exit_key);

#endif /* !defined(TOR_CELLTRACE_INTERNAL_H) */
