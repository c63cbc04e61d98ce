/**
 * @file marker.c
 * @brief Marker hosts, with which a client consents to being recorded.
 *
 * A plain marker is LABEL.TOKEN.cellshift.invalid or, for a label in base32,
 * TEXT.TOKEN.b32.cellshift.invalid. A load marker is
 * TEXT.TOKEN.load.cellshift.invalid, and its trace counts as failed unless the
 * client later requests commit.load.cellshift.invalid on the same circuit.
 *
 * Nothing here may log a host: any of them can hold the token, or a near miss.
 **/

#include "feature/celltrace/internal.h"

#include "core/or/relay_msg_st.h"
#include "lib/crypt_ops/crypto_util.h"
#include "lib/encoding/binascii.h"

#define CT_MARKER_DOMAIN ".cellshift.invalid"
#define CT_BASE32_TAG ".b32"
#define CT_LOAD_TAG ".load"

/** Split the HOST:PORT of a BEGIN where tor will, but without its logging. */
void
ct_parse_begin(const relay_msg_t *msg, ct_target_t *target)
{
  size_t len = MIN(msg->length, sizeof(target->host) - 1);
  memcpy(target->host, msg->body, len);
  target->host[len] = '\0';
  tor_strlower(target->host);

  target->port = 0;
  char *colon = strrchr(target->host, ':');
  if (colon) {
    *colon = '\0';
    target->port = (uint16_t) tor_parse_long(colon + 1, 10, 1, UINT16_MAX,
                                             NULL, NULL);
  }
}

/** Return the length of <b>host</b> before the marker domain, or -1 if it is
 * not under that domain. */
static int
ct_marker_prefix_len(const char *host)
{
  const size_t domain_len = strlen(CT_MARKER_DOMAIN);
  size_t len = strlen(host);
  while (len && host[len - 1] == '.')
    len--;
  if (len < domain_len ||
      strncasecmp(host + len - domain_len, CT_MARKER_DOMAIN, domain_len))
    return -1;
  return (int) (len - domain_len);
}

/** Return true if <b>host</b> must be answered here and never looked up. */
bool
celltrace_is_marker(const char *host)
{
  return ct_marker_prefix_len(host) >= 0;
}

/** Return the kind of the marker <b>host</b>, which is in lower case. */
ct_marker_t
ct_get_marker_kind(const char *host)
{
  if (!strcmp(host, "commit" CT_LOAD_TAG CT_MARKER_DOMAIN))
    return CT_MARKER_COMMIT;
  if (!strcmp(host, "load" CT_MARKER_DOMAIN) ||
      !strcmpend(host, CT_LOAD_TAG CT_MARKER_DOMAIN))
    return CT_MARKER_LOAD;
  return CT_MARKER_PLAIN;
}

/** Store <b>label</b> in <b>verdict</b>; return false if it isn't valid. */
bool
ct_set_label(ct_verdict_t *verdict, const char *label, size_t len)
{
  if (len == 0 || len > CT_LABEL_MAX || !string_is_utf8(label, len))
    return false;
  memcpy(verdict->label, label, len);
  verdict->label_len = (uint8_t) len;
  return true;
}

/** Compare in a time that depends on nothing about the real token. */
static bool
ct_token_matches(const char *guess)
{
  if (!ct_config.token[0])
    return ct_config.mode == CT_TESTNET;
  char padded[sizeof(ct_config.token)] = { 0 };
  bool fits = strlcpy(padded, guess, sizeof(padded)) < sizeof(padded);
  bool equal = tor_memeq(padded, ct_config.token, sizeof(padded));
  memwipe(padded, 0, sizeof(padded));
  return fits && equal;
}

static bool
ct_set_base32_label(ct_verdict_t *verdict, char *text)
{
  char label[CELL_PAYLOAD_SIZE];
  tor_strstrip(text, ".");
  size_t len = strlen(text);
  if (len == 0 || strspn(text, BASE32_CHARS) != len)
    return false;
  int size = base32_decode(label, sizeof(label), text, len);
  return size > 0 && ct_set_label(verdict, label, size);
}

/** If <b>host</b>, in lower case, is a marker with the right token and a valid
 * label, store the label in <b>verdict</b> and return true. */
bool
ct_read_marker(const char *host, ct_verdict_t *verdict)
{
  int len = ct_marker_prefix_len(host);
  const ct_marker_t kind = ct_get_marker_kind(host);
  if (len < 0 || kind == CT_MARKER_COMMIT)
    return false;
  char *text = tor_strndup(host, len);
  verdict->uncommitted = kind == CT_MARKER_LOAD;
  const char *tag = verdict->uncommitted ? CT_LOAD_TAG : CT_BASE32_TAG;
  bool base32 = !strcmpend(text, tag);
  if (base32)
    text[len - strlen(tag)] = '\0';

  bool ok = false;
  char *dot = strrchr(text, '.');
  if (dot && ct_token_matches(dot + 1)) {
    *dot = '\0';
    ok = base32 ? ct_set_base32_label(verdict, text)
                : ct_set_label(verdict, text, strlen(text));
  }
  memwipe(text, 0, len);
  tor_free(text);
  return ok;
}
