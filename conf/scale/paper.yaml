name: paper
init: fresh
image_network: wide_resnet50_2
text_encoder: google-bert/bert-base-cased
