name: laptop
init: baseline
image_network: resnet18
text_encoder: google/bert_uncased_L-2_H-128_A-2
